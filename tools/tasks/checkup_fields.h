// The fields of what `doctor` sends to a worker and gets from it, for formats/core/json_fields.h.
#pragma once

#include "tools/doctor/exam.h"

namespace firstdiff {

template <class Visit>
void fields(Exam& x, Visit&& visit) {
  visit("group", x.group);
  visit("gpu", x.gpu);
  visit("peer", x.peer);
  visit("seconds", x.seconds);
  visit("seed", x.seed);
}

template <class Visit>
void fields(TestResult& x, Visit&& visit) {
  visit("group", x.group);
  visit("name", x.name);
  visit("gpu", x.gpu);
  visit("peer", x.peer);
  visit("health", x.health);
  visit("detail", x.detail);
  visit("diagnosis", x.diagnosis);
  visit("multiprocessors", x.multiprocessors);
}

template <class Visit>
void fields(GpuFacts& x, Visit&& visit) {
  visit("name", x.name);
  visit("capability", x.capability);
  visit("multiprocessors", x.multiprocessors);
  visit("address", x.address);
  visit("driver", x.driver);
  visit("figures", x.figures);
  visit("no_figures", x.no_figures);
}

}  // namespace firstdiff
