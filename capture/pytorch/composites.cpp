#include "capture/pytorch/composites.h"

#include "formats/core/json_fields.h"

namespace firstdiff::pytorch {

bool is_composite(const Layer& layer) {
  return layer.framework && !layer.framework->arguments.empty() &&
         parse_json_text(layer.framework->arguments, "a layer's call").contains("composite");
}

}  // namespace firstdiff::pytorch
