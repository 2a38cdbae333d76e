#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "formats/bundle.h"
#include "formats/bundle/chunked_dataset.h"
#include "formats/bundle/file_driver.h"
#include "formats/bundle/frame_queue.h"
#include "formats/bundle/hdf5_calls.h"
#include "formats/bundle/manifest.h"
#include "formats/error.h"
#include "formats/parallel.h"

namespace firstdiff {
namespace {

[[noreturn]] void fail_to_write_bundle(int code) {
  const std::string cause = system_error_text(code);
  if (code == ENOSPC) fail("cannot write the bundle: the disk is full ({})", cause);
  if (code == EFBIG) {
    fail(
        "cannot write the bundle: it passes the file size limit of 'ulimit -f' or of the file "
        "system ({})",
        cause);
  }
  fail("cannot write the bundle: {}", cause);
}

std::unique_ptr<H5::H5File> create_bundle_file(DriverFile& output) {
  const H5::FileCreatPropList creation;
  check_hdf5(H5Pset_obj_track_times(creation.getId(), false));
  const H5::FileAccPropList access;
  use_driver_file(access, output);
  // The first format that checksums the index of chunks as well as the headers. It also spares a
  // one-chunk dataset the 2 kB that an index takes in the older ones.
  access.setLibverBounds(H5F_LIBVER_V110, H5F_LIBVER_V110);
  auto file = std::make_unique<H5::H5File>("bundle", H5F_ACC_TRUNC, creation, access);
  write_attribute(*file, kFormatAttribute, kFormatName);
  write_attribute(*file, kVersionAttribute, kBundleVersion);

  // The C++ API cannot create a group with properties.
  const H5::PropList group_creation(H5P_GROUP_CREATE);
  check_hdf5(H5Pset_obj_track_times(group_creation.getId(), false));
  check_hdf5(H5Gclose(
      H5Gcreate2(file->getId(), kTensorGroup, H5P_DEFAULT, group_creation.getId(), H5P_DEFAULT)));
  return file;
}

}  // namespace

struct BundleWriter::State {
  /// What one thread reuses from chunk to chunk and from tensor to tensor.
  struct Slot {
    ChunkEncoder encoder;
    std::vector<std::byte> values;
  };

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const auto lock = lock_hdf5();
    file.reset();
  }

  /// Runs HDF5 calls, and throws if they or any earlier ones failed to write.
  void store(const std::function<void()>& calls) const {
    const auto lock = lock_hdf5();
    if (!output.descriptor.is_open()) fail("cannot write the bundle: it is already finished");
    try {
      if (output.write_error == 0) with_hdf5(calls);
    } catch (const Error& error) {
      if (output.write_error == 0) fail("cannot write the bundle: {}", error.what());
    }
    if (output.write_error != 0) fail_to_write_bundle(output.write_error);
  }

  DriverFile output;
  std::unique_ptr<H5::H5File> file;
  std::vector<Slot> slots{static_cast<size_t>(thread_count())};
  FrameQueue frames{2 * slots.size()};
  std::map<std::string, DatasetEntry> datasets;  ///< Those that were written to their end.
  int64_t datasets_begun = 0;
};

BundleWriter::BundleWriter(const std::filesystem::path& path) : state_(std::make_unique<State>()) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write_bundle(errno);
  state_->output.descriptor = OwnedDescriptor(descriptor);
  // ext4 makes close() wait for the disk once a file has been truncated, even an empty one.
  if (lseek(descriptor, 0, SEEK_END) > 0 && ftruncate(descriptor, 0) != 0)
    fail_to_write_bundle(errno);
  state_->store([&] { state_->file = create_bundle_file(state_->output); });
}

BundleWriter::~BundleWriter() = default;

std::string BundleWriter::write(const std::string& label, const TensorType& type,
                                const ChunkSource& source) {
  const auto layout = DatasetLayout::for_values(type.dtype, element_count(type.shape));
  std::string name = text("{}/{:06}", kTensorGroup, state_->datasets_begun++);
  ChunkedDataset dataset;
  state_->store([&] {
    dataset.create(*state_->file, name, layout);
    dataset.label(label, type.shape);
  });

  std::vector<uint32_t> checksums(static_cast<size_t>(layout.chunks()));
  parallel_for(layout.chunks(), [&](int64_t chunk, int slot) {
    const int64_t size = layout.bytes_in_chunk(chunk);
    const std::span<const std::byte> values = source(chunk * kChunkBytes, size, slot);
    if (std::ssize(values) != size) {
      fail("chunk {} of '{}' has {} bytes instead of {}", chunk, label, values.size(), size);
    }
    ChunkEncoder& encoder = state_->slots[slot].encoder;
    const auto frame = encoder.encode(values, layout.format());
    checksums[chunk] = frame_checksum(frame);
    state_->frames.put({chunk, frame, encoder.exchange_buffer(state_->frames.spare_buffer())},
                       [&](const FrameQueue::Frame& next) {
                         state_->store([&] { dataset.write_frame(next.chunk, next.bytes); });
                       });
  });
  state_->datasets[name] = {type.dtype, layout.elements, std::move(checksums)};
  return name;
}

std::string BundleWriter::write(const std::string& label, const Array& array) {
  return write(label, array.type(), [&](int64_t offset, int64_t size, int slot) {
    std::vector<std::byte>& buffer = state_->slots[slot].values;
    buffer.resize(kChunkBytes);
    const std::span<std::byte> values(buffer.data(), static_cast<size_t>(size));
    array.read(offset, values);
    return values;
  });
}

void BundleWriter::finish(const Recording& recording) {
  const std::string manifest = manifest_text({recording, state_->datasets});
  if (std::ssize(manifest) > kMaxManifestBytes) {
    fail("cannot write the bundle: the description of its {} takes {}, and the limit is {}",
         count_text(std::ssize(recording.layers), "layer"), size_text(std::ssize(manifest)),
         size_text(kMaxManifestBytes));
  }
  const auto layout = DatasetLayout::for_text(std::ssize(manifest));
  ChunkEncoder encoder(ChunkContent::kText);
  const auto frame = encoder.encode(std::as_bytes(std::span(manifest)), layout.format());
  state_->store([&] {
    ChunkedDataset dataset;
    dataset.create(*state_->file, kManifestDataset, layout);
    dataset.write_frame(0, frame);
  });
  state_->store([&] { state_->file->close(); });
  if (!state_->output.descriptor.close()) fail_to_write_bundle(errno);
}

}  // namespace firstdiff
