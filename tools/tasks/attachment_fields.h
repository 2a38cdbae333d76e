// The fields of what `reduce` and `pack` send to a worker and get from it, for
// formats/core/json_fields.h.
#pragma once

#include "formats/core/schema.h"
#include "tools/pack/pack.h"
#include "tools/reduce/case.h"

namespace firstdiff {

template <class Visit>
void fields(Span& x, Visit&& visit) {
  visit("start", x.start);
  visit("count", x.count);
}

template <class Visit>
void fields(Replacement& x, Visit&& visit) {
  visit("source", x.source);
  visit("recipe", x.recipe);
}

template <class Visit>
void fields(Case& x, Visit&& visit) {
  visit("layers", x.layers);
  visit("separate", x.separate);
  visit("spans", x.spans);
  visit("replacements", x.replacements);
}

template <class Visit>
void fields(Extent& x, Visit&& visit) {
  visit("name", x.name);
  visit("size", x.size);
  visit("step", x.step);
  visit("count", x.count);
  visit("focus", x.focus);
}

template <class Visit>
void fields(Outcome& x, Visit&& visit) {
  visit("layers", x.layers);
  visit("record", x.record);
  visit("extents", x.extents);
  visit("replacements", x.replacements);
}

template <class Visit>
void fields(PackOptions& x, Visit&& visit) {
  visit("max_bytes", x.max_bytes);
  visit("no_weights", x.no_weights);
  visit("suspect", x.suspect);
  visit("suspect_alone", x.suspect_alone);
  visit("fault", x.fault);
  visit("on_gpu", x.on_gpu);
  visit("altered", x.altered);
  visit("replay_words", x.replay_words);
  visit("markdown", x.markdown);
  visit("warning", x.warning);
  visit("scratch", x.scratch);
}

template <class Visit>
void fields(PrivateValues& x, Visit&& visit) {
  visit("tensor", x.tensor);
  visit("kind", x.kind);
  visit("left_out", x.left_out);
}

template <class Visit>
void fields(Packing& x, Visit&& visit) {
  visit("contents", x.contents);
  visit("model", x.model);
  visit("bytes", x.bytes);
  visit("files", x.files);
  visit("left_out", x.left_out);
  visit("layers", x.layers);
  visit("abridged", x.abridged);
  visit("shows_fault", x.shows_fault);
  visit("warning", x.warning);
  visit("real", x.real);
}

}  // namespace firstdiff
