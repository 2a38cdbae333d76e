#include "capture/pytorch/stack_loading.h"

#include <algorithm>

#include "capture/pytorch/python_process.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/stacks/place.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

StackDescription survey_python(const std::string& python, const StackFiles& files) {
  pytorch::PythonProcess process(python, pytorch::swapping_variables(files));
  try {
    pytorch::send_message(process.channel(), pytorch::Request{});
    pytorch::send_message(process.channel(), pytorch::Request{.task = "survey"});
    const pytorch::Event event = pytorch::receive_event(process.channel());
    StackDescription stack = pytorch::described_stack(event, files);
    for (const LibraryFile& library : event.stack.value().libraries)
      stack.properties[folder_property(library.name)] = fs::path(library.path).parent_path();
    return stack;
  } catch (const pytorch::Hangup&) {
    throw StackUnavailable(process.explain_end());
  }
}

std::string major_of(const std::string& version) { return version.substr(0, version.find('.')); }

}  // namespace

StackDescription survey_stack(const StackFiles& files, const std::string& python) {
  if (!python.empty()) return survey_python(python, files);
  StackDescription stack;
  cuda::Libraries(files).describe(stack);
  // cuBLAS has the major version of its CUDA, and cuDNN loads that very one.
  const std::string cublas = library_version(stack, "cuBLAS");
  const auto built_for = stack.properties.find("cudnn_cuda_version");
  if (!cublas.empty() && built_for != stack.properties.end() &&
      major_of(built_for->second) != major_of(cublas)) {
    stack.warnings.push_back(text("it is a mixture: cuDNN was built for CUDA {}, and cuBLAS is {}",
                                  built_for->second, cublas));
  }
  return stack;
}

bool speaks_of_mixture(const std::string& sentence) {
  for (const char* phrase : {"a mixture", "two copies of", "not in the named stack"}) {
    if (sentence.find(phrase) != std::string::npos) return true;
  }
  return false;
}

std::string mixture_in(const StackDescription& stack) {
  const auto found = std::find_if(stack.warnings.begin(), stack.warnings.end(), speaks_of_mixture);
  return found == stack.warnings.end() ? "" : *found;
}

}  // namespace firstdiff
