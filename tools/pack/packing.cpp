#include "tools/pack/packing.h"

#include "base/enum_names.h"
#include "compare/report/inert.h"
#include "compare/report/json_parts.h"

namespace firstdiff {

std::string packing_text(const Packing& packing) {
  std::string contents = text("a {} bundle", name_of(packing.contents));
  if (packing.contents == PackContents::kLayer) contents = "the suspect layer";
  if (!packing.model.empty()) contents += text(" of the model '{}'", inert_name(packing.model));
  if (packing.contents == PackContents::kLayer && packing.layers > 1)
    contents += text(", and {} for its inputs", count_text(packing.layers - 1, "layer"));
  std::string lines = text("Inside: {}.\n", contents);
  for (const std::string& sentence : packing.left_out)
    lines += text("Left out: {}.\n", inert(sentence));
  if (packing.left_out.empty()) lines += "Left out: nothing.\n";
  lines += privacy_text(packing.real);
  return packing.warning.empty() ? lines : text("{}Warning: {}.\n", lines, inert(packing.warning));
}

Object packing_json(const Packing& packing) {
  return {{"contents", name_of(packing.contents)},
          {"bytes", packing.bytes},
          {"files", packing.files},
          {"left_out", packing.left_out},
          {"shows_fault", packing.shows_fault ? Object(*packing.shows_fault) : Object()},
          {"private", private_json(packing.real)}};
}

}  // namespace firstdiff
