#include "tools/matrix/merge.h"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/parallel.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/result_reader.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

void add_results_below(const fs::path& folder, std::vector<fs::path>& files) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_directory(ignored) && !entry->is_symlink(ignored)) {
      add_results_below(entry->path(), files);
    } else if (entry->is_directory(ignored) || entry->path().extension() == ".json") {
      files.push_back(entry->path());
    }
  }
  if (error) files.push_back(folder);
}

std::string contents_of_result(const fs::path& file) {
  constexpr int64_t kLargestResult = 256'000'000;
  std::error_code error;
  if (is_directory(file, error)) {
    const fs::directory_iterator trial(file, error);
    if (error) fail("the folder cannot be read: {}", error.message());
    fail("no .json file was taken from this folder{}",
         is_symlink(file, error) ? ", as links to folders are not followed" : "");
  }
  // A pipe that nobody writes to must not hold up the rest.
  const OwnedDescriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!source.is_open() || fcntl(source.get(), F_SETFL, 0) != 0)
    fail("the file cannot be read: {}", system_error_text(errno));
  std::string contents;
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = read(source.get(), block.data(), block.size())) != 0;) {
    if (count < 0) fail("the file cannot be read: {}", system_error_text(errno));
    contents.append(block.data(), count);
    if (std::ssize(contents) > kLargestResult)
      fail("the file has more than {}, which no result has", size_text(kLargestResult));
  }
  return contents;
}

Matrix result_in_file(const fs::path& file, const std::set<std::string>& all, FailOn fail_on) {
  try {
    Matrix part = read_result(contents_of_result(file), fail_on);
    // The output of an earlier merge may lie among its inputs.
    std::erase_if(part.cells, [&](const Cell& cell) {
      return cell.file != file.string() && all.contains(cell.file);
    });
    if (part.cells.empty()) return {};
    for (Cell& cell : part.cells) {
      if (cell.file.empty()) cell.file = file.string();
    }
    return part;
  } catch (const Error& error) {
    return {.cells = {skipped_cell("", file.string(), error.what())}};
  }
}

/// A fingerprint of the layers alone matches every bundle that has those layers.
bool matches_fingerprint(const std::string& fingerprint, const std::string& chosen) {
  return fingerprint == chosen || chosen.starts_with(fingerprint + "-");
}

std::string origin_of(const Matrix& part) {
  const Cell& cell = part.cells.at(0);
  return cell.file.empty() ? cell.node : cell.file;
}

std::string bundle_of_the_majority(const std::vector<Matrix>& parts) {
  std::map<std::string, int64_t> counts;
  int64_t all = 0;
  for (const Matrix& part : parts) {
    if (part.bundle.empty()) continue;
    ++counts[part.bundle];
    ++all;
  }
  std::string chosen;
  int64_t most = 0;
  for (const auto& [fingerprint, count] : counts) {
    const auto layers = counts.find(fingerprint.substr(0, fingerprint.find('-')));
    const int64_t fitting =
        count + (layers != counts.end() && layers->first != fingerprint ? layers->second : 0);
    if (fitting <= most) continue;
    most = fitting;
    chosen = fingerprint;
  }
  if (all == 0 || 2 * most > all) return chosen;
  const auto example = [&](bool fits) {
    return origin_of(*std::ranges::find_if(parts, [&](const Matrix& part) {
      return !part.bundle.empty() && matches_fingerprint(part.bundle, chosen) == fits;
    }));
  };
  fail(
      "{} and {} are results of different bundles, and no bundle has most of the {}; merge those "
      "of each by themselves",
      example(true), example(false), all);
}

}  // namespace

std::vector<fs::path> result_files(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    std::vector<fs::path> found;
    std::error_code error;
    if (is_directory(path, error)) add_results_below(path, found);
    if (found.empty()) found.push_back(path);
    std::ranges::sort(found);
    for (const fs::path& file : found) {
      const fs::path real = canonical(file, error);
      if (seen.insert(error ? file : real).second) files.push_back(file);
    }
  }
  return files;
}

Matrix merge_files(const std::vector<fs::path>& files, FailOn fail_on) {
  std::vector<Matrix> parts(files.size());
  const std::set<std::string> all(files.begin(), files.end());
  parallel_for(std::ssize(files), [&](int64_t item, int /*slot*/) {
    parts[item] = result_in_file(files[item], all, fail_on);
  });
  return merge_results(std::move(parts), fail_on);
}

Matrix merge_results(std::vector<Matrix> parts, FailOn fail_on) {
  Matrix matrix{.bundle = bundle_of_the_majority(parts), .fail_on = fail_on, .gathered = true};
  int64_t without_inputs = 0;
  for (Matrix& part : parts) {
    if (!part.bundle.empty() && !matches_fingerprint(part.bundle, matrix.bundle)) {
      matrix.cells.push_back(skipped_cell(part.cells.at(0).node, part.cells.at(0).file,
                                          "the result is of another bundle than most are"));
      continue;
    }
    if (!part.bundle.empty() && part.bundle.find('-') == std::string::npos) ++without_inputs;
    for (const Note& note : part.notes) add_once(matrix.notes, note);
    std::move(part.cells.begin(), part.cells.end(), std::back_inserter(matrix.cells));
  }
  if (without_inputs > 0) {
    add_once(matrix.notes,
             text("{} of an earlier firstdiff: the layers match, but the inputs may not",
                  count_text(without_inputs, "report")));
  }
  return matrix;
}

}  // namespace firstdiff
