// Writing zip archives. The same entries always give the same bytes: no times, no owners.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "formats/core/array.h"

namespace firstdiff {

/// Streams each entry to the file, with zip64 fields where they are needed. The file at `path` is
/// created or truncated, and is no zip until finish() has returned: write through a PendingFile.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path);

  /// `name` is new, and a relative UTF-8 path with forward slashes and no "..".
  void add(const std::string& name, const Array& bytes, bool deflate);
  void add_file(const std::string& name, const std::filesystem::path& file, bool deflate);
  /// Deflated.
  void add_text(const std::string& name, std::string_view contents);

  void finish();

 private:
  void check_name(const std::string& name);
  void write_at(int64_t offset, std::string_view bytes) const;
  void append(std::string_view bytes);

  OwnedDescriptor file_;
  int64_t end_ = 0;
  std::set<std::string> names_;
  std::string directory_;
};

}  // namespace firstdiff
