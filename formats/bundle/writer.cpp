#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/parallel.h"
#include "formats/bundle/bundle.h"
#include "formats/bundle/chunked_dataset.h"
#include "formats/bundle/file_driver.h"
#include "formats/bundle/frame_queue.h"
#include "formats/bundle/hdf5_calls.h"
#include "formats/bundle/manifest_writer.h"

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
  // HDF5 1.10's format is the first that checksums the index of chunks as well as the headers. It
  // also needs no index for a dataset of one chunk, which saves 2 kB.
  access.setLibverBounds(H5F_LIBVER_V110, H5F_LIBVER_V110);
  // Headers are written once. A large cache would only leave them all to the closing of the file.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  check_hdf5(H5Pget_mdc_config(access.getId(), &cache));
  cache.min_size = cache.initial_size = size_t{128} << 10;
  check_hdf5(H5Pset_mdc_config(access.getId(), &cache));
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

std::string dataset_name(int64_t count) { return text("{}/{:06}", kTensorGroup, count); }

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
    } catch (const std::system_error& error) {
      fail_to_write_bundle(error.code().value());
    } catch (const Error& error) {
      if (output.write_error == 0) fail("cannot write the bundle: {}", error.what());
    }
    if (output.write_error != 0) fail_to_write_bundle(output.write_error);
  }

  /// Throws unless there is room to finish after `bytes` more. Call it within store().
  void make_room(int64_t bytes) {
    if (disk_space == DiskSpace::kAsNeeded) return;
    // This is room for the stack, the notes, and the chunk indexes, which HDF5 allocates late.
    const int64_t closing = (64 << 10) + 64 * (datasets_begun + chunks_begun);
    if (const int code =
            output.reserve(file->getFileSize() + bytes + manifest.stored_bytes() + closing))
      throw std::system_error(code, std::generic_category());
  }

  DiskSpace disk_space = DiskSpace::kAsNeeded;
  std::atomic<bool> interrupted = false;
  DriverFile output;
  std::unique_ptr<H5::H5File> file;
  std::vector<Slot> slots{static_cast<size_t>(thread_count())};
  FrameQueue frames{2 * slots.size()};
  ManifestWriter manifest;  ///< It lists the datasets that were written to their end.
  int64_t datasets_begun = 0;
  int64_t chunks_begun = 0;
};

BundleWriter::BundleWriter(const std::filesystem::path& path, DiskSpace disk_space)
    : state_(std::make_unique<State>()) {
  state_->disk_space = disk_space;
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
                                const ChunkSource& source, const std::string& base) {
  const auto layout = DatasetLayout::for_values(type.dtype, element_count(type.shape));
  std::string name = dataset_name(state_->datasets_begun++);
  ChunkedDataset dataset;
  state_->chunks_begun += layout.chunks();
  state_->store([&] {
    state_->make_room(std::ssize(label));
    dataset.create(*state_->file, name, layout);
    dataset.label(label, type.shape);
  });

  std::vector<uint32_t> checksums(static_cast<size_t>(layout.chunks()));
  parallel_for(layout.chunks(), [&](int64_t chunk, int slot) {
    if (state_->interrupted) fail("the writing of the bundle was interrupted");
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
                         state_->store([&] {
                           state_->make_room(std::ssize(next.bytes));
                           dataset.write_frame(next.chunk, next.bytes);
                         });
                       });
  });
  state_->manifest.add_dataset(name, {type.dtype, layout.elements, std::move(checksums), base});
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

void BundleWriter::describe(const Recording& recording) {
  state_->manifest.describe(
      recording, [&](int64_t bytes) { state_->store([&] { state_->make_room(bytes); }); });
}

void BundleWriter::describe_again(const Recording& recording) {
  state_->manifest.describe_again(
      recording, [&](int64_t bytes) { state_->store([&] { state_->make_room(bytes); }); });
}

ItemCounts BundleWriter::described() const { return state_->manifest.described(); }

void BundleWriter::interrupt() { state_->interrupted = true; }

void BundleWriter::finish(const Recording& recording) {
  const EncodedManifest manifest = state_->manifest.finish(recording);
  state_->store([&] {
    ChunkedDataset dataset;
    dataset.create(*state_->file, kManifestDataset, manifest.layout);
    int64_t checksum = 0;
    for (int64_t chunk = 0; chunk < manifest.layout.chunks(); ++chunk) {
      dataset.write_frame(chunk, manifest.frames[chunk]);
      checksum += manifest_checksum_term(chunk, frame_checksum(manifest.frames[chunk]));
    }
    write_attribute(dataset.object(), kChecksumAttribute, checksum);
  });
  state_->store([&] { state_->file->close(); });
  if (state_->disk_space == DiskSpace::kReservedAhead &&
      ftruncate(state_->output.descriptor.get(), static_cast<off_t>(state_->output.size)) != 0) {
    fail_to_write_bundle(errno);
  }
  if (!state_->output.descriptor.close()) fail_to_write_bundle(errno);
}

}  // namespace firstdiff
