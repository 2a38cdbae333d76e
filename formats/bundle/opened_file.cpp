#include "formats/bundle/opened_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "formats/bundle/bundle.h"
#include "formats/bundle/hdf5_calls.h"
#include "formats/bundle/zipped_bundle.h"
#include "formats/core/bytes.h"
#include "formats/zip/zip_directory.h"

namespace firstdiff {
namespace {

constexpr size_t kSuperblockBytes = 48;

constexpr int64_t kMaxVersion1ManifestBytes = int64_t{256} << 20;
constexpr int64_t kAlwaysDecodedManifestBytes = int64_t{4} << 20;

struct ForeignLink {
  std::array<char, 128> name{};
  H5L_type_t type = H5L_TYPE_HARD;
};

herr_t stop_at_foreign_link(hid_t /*group*/, const char* name, const H5L_info_t* link, void* data) {
  if (link->type == H5L_TYPE_HARD) return 0;
  auto& found = *static_cast<ForeignLink*>(data);
  std::string_view(name).copy(found.name.data(), found.name.size() - 1);
  found.type = link->type;
  return 1;
}

std::string foreign_file_hint(std::string_view start) {
  for (const std::string_view archive :
       {"\x1f\x8b", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd", "BZh", "7z\xbc\xaf", "Rar!"}) {
    if (start.starts_with(archive)) return ". It is a compressed file: unpack it first";
  }
  if (start.starts_with("<!DOCTYPE") || start.starts_with("<html")) {
    return ". It is a web page: did its download fail?";
  }
  const std::string hint = lfs_hint(start);
  return hint.empty() ? " ('firstdiff capture' makes bundles)" : hint;
}

}  // namespace

void OpenedBundleFile::Closer::operator()(H5::H5File* file) const {
  const auto lock = lock_hdf5();
  delete file;
}

OpenedBundleFile::OpenedBundleFile(const std::filesystem::path& path)
    : name_(text("'{}'", printable(path.string()))) {
  open_descriptor(path);
  if (starts_as_zip(read_start())) {
    const std::string entry = enter_zipped_bundle(path, name_, input_);
    name_ = text("'{}' in {}", printable(entry), name_);
  }
  open_hdf5();
  version_ = checked_version();
  check_links();
}

void OpenedBundleFile::open_descriptor(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open {}: {}", name_, system_error_text(errno));
  input_.descriptor = OwnedDescriptor(descriptor);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail("cannot read {}: {}", name_, system_error_text(errno));
  if (!S_ISREG(status.st_mode)) {
    fail("{} is not a bundle: it is {}", name_,
         S_ISDIR(status.st_mode) ? "a folder; name the .h5 or .zip file in it"
                                 : "not a regular file");
  }
  if (status.st_size == 0) fail("{} is not a bundle: the file is empty", name_);
  input_.size = static_cast<uint64_t>(status.st_size);
}

std::string OpenedBundleFile::read_start() const {
  std::string start(std::min<uint64_t>(kSuperblockBytes, input_.size), '\0');
  const ssize_t count =
      pread(input_.descriptor.get(), start.data(), start.size(), static_cast<off_t>(input_.start));
  if (count < 0) fail("cannot read {}: {}", name_, system_error_text(errno));
  start.resize(static_cast<size_t>(count));
  return start;
}

void OpenedBundleFile::open_hdf5() {
  const std::string start = read_start();
  if (!kHdf5Signature.starts_with(std::string_view(start).substr(0, kHdf5Signature.size()))) {
    fail("{} is not a bundle: it is not an HDF5 file{}", name_, foreign_file_hint(start));
  }
  try {
    read_with_hdf5("its header", [&] {
      const H5::FileAccPropList access;
      use_driver_file(access, input_);
      file_.reset(new H5::H5File("bundle", H5F_ACC_RDONLY, H5::FileCreatPropList(), access));
    });
  } catch (const Error& error) {
    const bool cut = std::string_view(error.what()).find("truncated file:") != std::string::npos;
    if (!cut && start.size() == kSuperblockBytes) throw;
    fail("{} is truncated: it ends after {}; was its download or copy cut short?", name_,
         size_text(static_cast<int64_t>(input_.size)));
  }
}

int64_t OpenedBundleFile::checked_version() const {
  std::optional<std::string> format;
  std::optional<int64_t> version;
  read_with_hdf5("its header", [&] {
    format = read_text_attribute(*file_, kFormatAttribute);
    version = read_integer_attribute(*file_, kVersionAttribute);
  });
  if (format != kFormatName) fail("{} is an HDF5 file, but not a firstdiff bundle", name_);
  if (!version || *version < 1) fail("{} is damaged: it has no valid format version", name_);
  if (*version > kBundleVersion) {
    fail(
        "{} is a bundle of version {}, and this firstdiff reads up to version {}; use a newer "
        "firstdiff",
        name_, *version, kBundleVersion);
  }
  return *version;
}

// H5Lvisit reports links without following them.
void OpenedBundleFile::check_links() const {
  ForeignLink link;
  read_with_hdf5("its list of datasets", [&] {
    check_hdf5(
        H5Lvisit(file_->getId(), H5_INDEX_NAME, H5_ITER_NATIVE, stop_at_foreign_link, &link));
  });
  if (link.type != H5L_TYPE_HARD) {
    fail("{} is refused: '{}' is {} link, and a bundle must be self-contained", name_,
         printable(link.name.data()), link.type == H5L_TYPE_SOFT ? "a soft" : "an external");
  }
}

DatasetLayout OpenedBundleFile::open_manifest(ChunkedDataset& dataset) const {
  dataset.open(*file_, kManifestDataset);
  const int64_t size = dataset.elements();
  const int64_t most = version_ == 1 ? kMaxVersion1ManifestBytes : ManifestLimits().bytes;
  if (size < 1 || size > most) fail("it has {} bytes, outside the limits of 1 to {}", size, most);
  const DatasetLayout layout = version_ == 1 ? DatasetLayout::for_text(size)
                                             : DatasetLayout::for_values(DType::kUInt8, size);
  dataset.expect(layout);

  std::vector<std::byte> buffer;
  int64_t stored = 0;
  int64_t checksum = 0;
  for (int64_t chunk = 0; chunk < layout.chunks(); ++chunk) {
    const std::span<const std::byte> frame = dataset.read_frame(chunk, buffer);
    stored += std::ssize(frame);
    checksum += manifest_checksum_term(chunk, frame_checksum(frame));
  }
  stored = std::min(stored, static_cast<int64_t>(input_.size));  // Chunks might share their bytes.
  if (size > kAlwaysDecodedManifestBytes && size / kMaxManifestRatio > stored) {
    fail("it would grow from {} to {}, and the limit is {} times", size_text(stored),
         size_text(size), kMaxManifestRatio);
  }
  if (version_ > 1 && read_integer_attribute(dataset.object(), kChecksumAttribute) != checksum)
    fail("its checksum is not that of its chunks");
  return layout;
}

Manifest OpenedBundleFile::read_manifest() const {
  Manifest manifest;
  report_as_damage("its manifest", [&] {
    ChunkedDataset dataset;
    DatasetLayout layout;
    with_hdf5([&] { layout = open_manifest(dataset); });
    Workspace workspace;
    int64_t chunk = 0;
    manifest = parse_manifest([&] {
      if (chunk == layout.chunks()) return std::string();
      std::string piece(static_cast<size_t>(layout.bytes_in_chunk(chunk)), '\0');
      workspace.decoder.decode(read_frame(dataset, chunk++, workspace.frame), layout.format(),
                               std::as_writable_bytes(std::span(piece)));
      return piece;
    });
  });
  if (version_ == 1) {  // Its notes are plain sentences.
    for (Notes* notes : {&manifest.recording.notes, &manifest.recording.stack.warnings}) {
      for (Note& note : *notes) note = note_from_sentence(note.detail);
    }
  }
  return manifest;
}

void OpenedBundleFile::check_dataset(const std::string& name, const DatasetEntry& entry) const {
  const auto dataset = open_dataset(name, entry);
  read_with_hdf5(text("dataset '{}'", name), [&] {
    for (int64_t chunk = 0; chunk < std::ssize(entry.checksums); ++chunk) {
      static_cast<void>(dataset->frame_size(chunk));
    }
  });
}

std::unique_ptr<ChunkedDataset> OpenedBundleFile::open_dataset(const std::string& name,
                                                               const DatasetEntry& entry) const {
  auto dataset = std::make_unique<ChunkedDataset>();
  read_with_hdf5(text("dataset '{}'", name), [&] {
    dataset->open(*file_, name);
    dataset->expect(DatasetLayout::for_values(entry.dtype, entry.elements));
  });
  return dataset;
}

void OpenedBundleFile::read_chunk(const ChunkedDataset& dataset, const std::string& name,
                                  const DatasetEntry& entry, int64_t chunk,
                                  std::span<std::byte> values) const {
  std::unique_ptr<Workspace> workspace = borrow_workspace();
  report_as_damage(text("chunk {} of dataset '{}'", chunk, name), [&] {
    const std::span<const std::byte> frame = read_frame(dataset, chunk, workspace->frame);
    if (frame_checksum(frame) != entry.checksums.at(static_cast<size_t>(chunk))) {
      fail("its checksum is not the one in the manifest");
    }
    const auto layout = DatasetLayout::for_values(entry.dtype, entry.elements);
    workspace->decoder.decode(frame, layout.format(), values);
  });
  const std::lock_guard lock(workspaces_mutex_);
  idle_workspaces_.push_back(std::move(workspace));
}

std::span<const std::byte> OpenedBundleFile::read_frame(const ChunkedDataset& dataset,
                                                        int64_t chunk,
                                                        std::vector<std::byte>& buffer) const {
  PostponedRead read{buffer};
  std::span<const std::byte> frame;
  with_hdf5([&] {
    const auto forget = [](const DriverFile* file) { file->postponed = nullptr; };
    const std::unique_ptr<const DriverFile, decltype(forget)> postponing(&input_, forget);
    input_.postponed = &read;
    frame = dataset.read_frame(chunk, buffer);
  });
  if (!input_.read(read.address, std::span(buffer).first(std::min(read.size, frame.size()))))
    fail("it cannot be read");
  return frame;
}

std::unique_ptr<OpenedBundleFile::Workspace> OpenedBundleFile::borrow_workspace() const {
  const std::lock_guard lock(workspaces_mutex_);
  if (idle_workspaces_.empty()) return std::make_unique<Workspace>();
  std::unique_ptr<Workspace> workspace = std::move(idle_workspaces_.back());
  idle_workspaces_.pop_back();
  return workspace;
}

void OpenedBundleFile::report_as_damage(const std::string& part,
                                        const std::function<void()>& reading) const {
  try {
    reading();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (input_.read_error != 0) {
      fail("cannot read {}: {}", name_, system_error_text(input_.read_error));
    }
    fail("{} is damaged: {}: {}", name_, part, printable(error.what()));
  }
}

void OpenedBundleFile::read_with_hdf5(const std::string& part,
                                      const std::function<void()>& calls) const {
  report_as_damage(part, [&] { with_hdf5(calls); });
}

}  // namespace firstdiff
