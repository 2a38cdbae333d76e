#include "base/shared_text.h"

#include <mutex>
#include <unordered_map>

namespace firstdiff {
namespace {

struct TextPool {
  /// Recursive, because a failure to add a text releases that text while the lock is held.
  std::recursive_mutex mutex;
  std::unordered_map<std::string_view, std::weak_ptr<const std::string>> texts;
};

TextPool& text_pool() {
  static auto* const kPool = new TextPool;  // Never destroyed, as static texts may outlast it.
  return *kPool;
}

void release_text(const std::string* value) {
  const std::unique_ptr<const std::string> owned(value);
  const std::lock_guard lock(text_pool().mutex);
  const auto found = text_pool().texts.find(*value);
  if (found != text_pool().texts.end() && found->first.data() == value->data())
    text_pool().texts.erase(found);
}

}  // namespace

SharedText::SharedText(const std::string& value) {
  if (value.empty()) return;
  TextPool& pool = text_pool();
  const std::lock_guard lock(pool.mutex);
  if (const auto found = pool.texts.find(value); found != pool.texts.end()) {
    value_ = found->second.lock();
    if (value_) return;
    pool.texts.erase(found);  // Another thread is about to free it.
  }
  value_ = {new std::string(value), release_text};
  pool.texts.emplace(*value_, value_);
}

const std::string& SharedText::str() const {
  static const std::string kEmpty;
  return value_ ? *value_ : kEmpty;
}

}  // namespace firstdiff
