#include "kernels/cuda/driver/machine_code.h"

#include <zstd.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/error.h"

namespace firstdiff {
namespace {

/// CMake's frames do not state the size of their content.
std::string decompressed_image(const GpuImage& image) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_inBuffer in{image.compressed.data(), image.compressed.size(), 0};
  std::string code;
  for (size_t left = 1; left != 0;) {
    const size_t done = code.size();
    code.resize(done + ZSTD_DStreamOutSize());
    ZSTD_outBuffer out{code.data(), code.size(), done};
    left = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(left) != 0)
      fail("cannot unpack the machine code of {}: {}", image.module, ZSTD_getErrorName(left));
    code.resize(out.pos);
  }
  return code;
}

}  // namespace

const GpuImage* fitting_image(std::span<const GpuImage> images, std::string_view module,
                              int architecture) {
  constexpr int kJetsonOrin = 87;  // NVIDIA does not promise that its code runs on a card of 8.9.
  const GpuImage* best = nullptr;
  for (const GpuImage& image : images) {
    if (image.architecture == kJetsonOrin && architecture != kJetsonOrin) continue;
    const bool runs = image.module == module && image.architecture / 10 == architecture / 10 &&
                      image.architecture <= architecture;
    if (runs && (best == nullptr || image.architecture > best->architecture)) best = &image;
  }
  return best;
}

std::string_view machine_code(std::string_view ptx, int architecture) {
  constexpr std::string_view kComment = "// ";
  if (!ptx.starts_with(kComment)) return {};
  ptx.remove_prefix(kComment.size());
  static const std::vector<GpuImage> images = embedded_images();
  const GpuImage* image = fitting_image(images, ptx.substr(0, ptx.find('\n')), architecture);
  if (image == nullptr) return {};
  static std::mutex mutex;
  static std::map<const GpuImage*, std::string> unpacked;
  const std::lock_guard lock(mutex);
  std::string& code = unpacked[image];
  if (code.empty()) code = decompressed_image(*image);
  return code;
}

}  // namespace firstdiff
