#include "capture/pytorch/stack_loading.h"

#include "capture/pytorch/python_process.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/stacks/place.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

StackDescription describe_python(const std::string& python, const StackFiles& files) {
  pytorch::PythonProcess process(python, pytorch::swapping_variables(files));
  try {
    pytorch::send_message(process.channel(), pytorch::Request{});
    pytorch::send_message(process.channel(), pytorch::Request{.task = "libraries"});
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

StackDescription load_and_describe(const StackFiles& files, const std::string& python) {
  if (!python.empty()) return describe_python(python, files);
  StackDescription stack;
  cuda::Libraries(files).describe(stack);
  // cuBLAS has the major version of its CUDA, and cuDNN loads the cuBLAS of its own CUDA.
  const std::string cublas = library_version(stack, "cuBLAS");
  const auto built_for = stack.properties.find("cudnn_cuda_version");
  if (!cublas.empty() && built_for != stack.properties.end() &&
      major_of(built_for->second) != major_of(cublas)) {
    stack.warnings.emplace_back(
        NoteKind::kMixedLibraries,
        text("it is a mixture: cuDNN was built for CUDA {}, and cuBLAS is {}", built_for->second,
             cublas));
  }
  return stack;
}

}  // namespace firstdiff
