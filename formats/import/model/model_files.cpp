#include "formats/import/model/model_files.h"

#include <algorithm>

#include "base/anonymous.h"
#include "base/error.h"
#include "base/utf8.h"
#include "formats/import/model/model_builder.h"

namespace firstdiff {
namespace {

/// Hidden files do not count, because a model that is saved in a home folder has .ssh below it.
bool is_below_and_not_hidden(const std::filesystem::path& file,
                             const std::filesystem::path& folder) {
  const std::filesystem::path relative = file.lexically_relative(folder);
  return !relative.empty() && std::ranges::none_of(relative, [](const std::filesystem::path& part) {
    return part != "." && part.native().starts_with('.');
  });
}

}  // namespace

std::filesystem::path file_of_model(const std::filesystem::path& model, const std::string& named,
                                    const std::string& what, const std::string& advice) {
  const std::filesystem::path typed_folder = absolute(model).parent_path();
  const std::filesystem::path folder = canonical(typed_folder);
  std::filesystem::path file = (folder / named).lexically_normal();
  if (is_below_and_not_hidden(file, folder) ||
      is_below_and_not_hidden(file, typed_folder.lexically_normal())) {
    std::error_code error;
    const std::filesystem::path real = canonical(file, error);
    if (error) {
      fail("{} is kept in '{}', which cannot be opened: {}. That file must be beside the model",
           what, printable(named), error.message());
    }
    // Download caches make the model and its data links into one other folder.
    const std::filesystem::path cache = canonical(model).parent_path();
    if (is_below_and_not_hidden(real, folder) ||
        (real.parent_path() == cache && is_below_and_not_hidden(real, cache)))
      return file;
  }
  fail("{} is kept in '{}', which is hidden or outside the model's folder and will not be read{}",
       what, printable(named), advice);
}

std::string files_note(const std::filesystem::path& model,
                       const std::vector<std::filesystem::path>& files) {
  constexpr size_t kNamed = 20;
  const std::filesystem::path folder = canonical(absolute(model).parent_path());
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(files.size(), kNamed); ++i)
    names.push_back(anonymous_file_name(valid_utf8(files[i].lexically_relative(folder).string())));
  if (files.size() > kNamed) names.push_back(text("and {} more", files.size() - kNamed));
  return "the model takes values from files in its folder: " + join(names, ", ");
}

}  // namespace firstdiff
