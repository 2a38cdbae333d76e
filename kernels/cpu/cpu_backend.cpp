#include "kernels/cpu/cpu_backend.h"

#include <cblas.h>
#include <sys/utsname.h>

#include <fstream>
#include <sstream>

#include "kernels/core/device_copy.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/tiles.h"
#include "kernels/run/attention_steps.h"
#include "kernels/run/evaluate.h"
#include "kernels/run/invocation.h"
#include "kernels/run/parts.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  utsname machine{};  // Linux gives most Arm processors no model name.
  uname(&machine);
  return machine.machine;
}

std::string openblas_version() {
  std::istringstream config(openblas_get_config());
  std::string name;
  std::string version;
  config >> name >> version;
  return version;
}

class CpuBackend final : public Backend {
 public:
  Device& device() override { return cpu_device(); }

  // TF32 is a permission, which this back end does not use.
  Launch run(const Call& whole, const Tuning& tuning) override {
    const Call call = own_operands(whole);
    if (!tuning.conv_algorithm.empty() && is_convolution(call.layer->op)) {
      fail<Unsupported>("the convolution algorithm {} is cuDNN's, and this is the CPU",
                        tuning.conv_algorithm);
    }
    if (names_api_for(tuning, call.layer->op))
      fail<Unsupported>("--cudnn-api is for cuDNN, and this is the CPU");
    if (call.layer->op == "attention") return run_attention_in_steps(*this, call, tuning);
    if (call.layer->op == kDeviceCopy) {
      Launch launch = evaluate(device(), call);
      launch.settings["substituted"] = "a copy within the host's memory";
      return launch;
    }
    const auto run_part = [&](const Call& part) { return run(part, tuning); };
    if (const auto launch = run_parts(device().memory(), call, run_part)) return *launch;
    std::vector<Buffer> copies;
    const Call safe = with_inputs_preserved(device().memory(), call, copies);
    const DType dtype = safe.outputs.at(0).dtype;
    const Invocation invocation = bind(plan_of(safe), safe, 0, plain_arithmetic(dtype), false);
    if (!invocation.tiled()) return evaluate(device(), safe);

    const bool wide = dtype == DType::kFloat64;
    const Context context = invocation.context();
    const Operand& to = invocation.target();
    multiply_in_tiles(invocation, wide ? TileMode::kFloat64 : TileMode::kFloat32,
                      [&](int64_t position, double total, double /*squares*/, int /*slot*/) {
                        const Estimate result = invocation.kernel->product->finish(
                            invocation.reference.data(), context, position, {total});
                        store_bits(to.data, dtype, to.at(position), encode(dtype, result));
                      });
    return {.library = "OpenBLAS",
            .algorithm = wide ? "dgemm" : "sgemm",
            .method = Method::kDirect,
            .settings = {{"compute", wide ? "float64" : "float32"}}};
  }

  StackDescription describe() override {
    return {.backend = "cpu",
            .device = processor_name(),
            .libraries = {{.name = "OpenBLAS", .version = openblas_version()}},
            .properties = {{"openblas_core", openblas_get_corename()}}};
  }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace firstdiff
