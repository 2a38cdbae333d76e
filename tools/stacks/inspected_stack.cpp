#include "tools/stacks/inspected_stack.h"

#include "capture/pytorch/stack_loading.h"

namespace firstdiff {

StackDescription LoadStackTask::run(Worker& worker) const {
  return load_and_describe(worker.stack(), python);
}

InspectedStack inspect_stack(const std::string& name, const StackPlace& place,
                             Supervision supervision) {
  InspectedStack stack{name};
  supervision.stacks = place.folders;
  try {
    auto tried = attempt(LoadStackTask{place.python}, supervision);
    stack.mixed = tried.failure && tried.failure->reason.kind == NoteKind::kMixedLibraries;
    stack.loaded = tried.take_result();
    stack.mixed = !mixture_in(stack.loaded).empty();
  } catch (const Error& error) {
    stack.problem = error.what();
  }
  return stack;
}

}  // namespace firstdiff
