#include "formats/zip/zip_writer.h"

#include <minizip/zip.h>

#include <cerrno>

#include "base/descriptor.h"
#include "base/error.h"
#include "formats/core/bytes.h"

namespace firstdiff {
namespace {

void check_minizip(int status) {
  if (status == ZIP_OK) return;
  fail("cannot write the zip file: {}",
       status == ZIP_ERRNO ? system_error_text(errno) : text("minizip's error {}", status));
}

int close_zip(zipFile archive) { return zipClose(archive, nullptr); }

}  // namespace

ZipWriter::ZipWriter(const std::filesystem::path& path)
    : archive_(zipOpen64(path.c_str(), APPEND_STATUS_CREATE), close_zip) {
  if (!archive_) check_minizip(ZIP_ERRNO);
}

void ZipWriter::add(const std::string& name, const Array& bytes, bool deflate) {
  constexpr uLong kMadeOnUnixWithZip64 = (3 << 8) + 45;
  constexpr uLong kUtf8Names = 1 << 11;
  constexpr zip_fileinfo kRegularFileOf1980{.dosDate = 0x21 << 16, .external_fa = 0100644UL << 16};
  check_name(name);
  const int64_t size = byte_count(bytes.type());
  // This must be known before the entry is packed, and deflate can add a little.
  const bool zip64 = size + size / 256 >= UINT32_MAX;
  check_minizip(zipOpenNewFileInZip4_64(
      archive_.get(), name.c_str(), &kRegularFileOf1980, nullptr, 0, nullptr, 0, nullptr,
      deflate ? Z_DEFLATED : 0, Z_DEFAULT_COMPRESSION, /*raw=*/0, -MAX_WBITS, /*memLevel=*/8,
      Z_DEFAULT_STRATEGY, nullptr, 0, kMadeOnUnixWithZip64, kUtf8Names, zip64 ? 1 : 0));
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const std::string piece = read_text(bytes, done, kChunkBytes);
    check_minizip(
        zipWriteInFileInZip(archive_.get(), piece.data(), static_cast<unsigned>(piece.size())));
  }
  bytes.release();
  check_minizip(zipCloseFileInZip(archive_.get()));
}

void ZipWriter::add_file(const std::string& name, const std::filesystem::path& file, bool deflate) {
  add(name, *file_bytes(file), deflate);
}

void ZipWriter::add_text(const std::string& name, std::string_view contents) {
  const auto bytes = std::as_bytes(std::span(contents));
  add(name, *array_from_bytes(bytes_type(std::ssize(bytes)), {bytes.begin(), bytes.end()}), true);
}

void ZipWriter::finish() { check_minizip(close_zip(archive_.release())); }

// Whoever unpacks the archive must not get a file outside its folder.
void ZipWriter::check_name(const std::string& name) {
  const std::string framed = "/" + name + "/";
  if (name.size() > UINT16_MAX || name != printable(name) ||
      framed.find("//") != std::string::npos || framed.find("/../") != std::string::npos ||
      name.find('\\') != std::string::npos) {
    fail("'{}' cannot be the name of a zip entry: it is not a plain relative path",
         printable(name));
  }
  if (!names_.insert(name).second) fail("the zip file already has an entry '{}'", name);
}

}  // namespace firstdiff
