// Writes zip archives with minizip. They hold no times and no owners, so the same entries always
// give the same bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "formats/core/array.h"

namespace firstdiff {

/// Streams each entry to the file at `path`, which is created or truncated. The archive may lack
/// entries until finish() has returned, so write through a PendingFile.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path);

  /// `name` must be new, and a relative UTF-8 path with forward slashes and no "..".
  void add(const std::string& name, const Array& bytes, bool deflate);
  void add_file(const std::string& name, const std::filesystem::path& file, bool deflate);
  /// Text is always deflated.
  void add_text(const std::string& name, std::string_view contents);

  void finish();

 private:
  void check_name(const std::string& name);

  std::unique_ptr<void, int (*)(void*)> archive_;
  std::set<std::string> names_;
};

}  // namespace firstdiff
