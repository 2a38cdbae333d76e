#include "kernels/referee/evidence/operand_reader.h"

#include <algorithm>

#include "kernels/core/views.h"

namespace firstdiff {

std::shared_ptr<OperandPages::Page> OperandPages::place_of(int64_t number) {
  const std::lock_guard lock(mutex_);
  if (const auto found = pages_.find(number); found != pages_.end()) return found->second;
  if (pages_.size() == kMostPages) {
    pages_.clear();
    ++generation_;
  }
  return pages_[number] = std::make_shared<Page>();
}

std::shared_ptr<const OperandPages::Page> OperandPages::page(int64_t number) {
  const std::shared_ptr<Page> page = place_of(number);
  const std::lock_guard lock(page->fetching);
  if (page->bytes.empty()) {
    const int64_t start = number * kPageBytes;
    std::vector<std::byte> bytes(
        static_cast<size_t>(std::min(kPageBytes, reach_of(view_) - start)));
    memory_.download(bytes, static_cast<const std::byte*>(view_.data) + start);
    page->bytes = std::move(bytes);
    ++fetches_;
  }
  return page;
}

uint64_t OperandReader::bits(int64_t offset) {
  ++reads;
  if (mode == Mode::kExcerpt) return seen.at(offset);
  const uint64_t value = pages_ == nullptr ? view_.bits(offset) : fetch(offset);
  if (mode == Mode::kLogging && seen.size() <= kMostSeen) seen.emplace(offset, value);
  return value;
}

uint64_t OperandReader::fetch(int64_t offset) {
  const int64_t byte = offset * element_bytes_;
  if (const int64_t number = byte / OperandPages::kPageBytes; number != number_) open_page(number);
  return load_bits(open_ + byte % OperandPages::kPageBytes, view_.dtype, 0);
}

void OperandReader::open_page(int64_t number) {
  auto found = held_.find(number);
  if (found == held_.end()) {
    auto page = pages_->page(number);
    if (generation_ != pages_->generation()) {
      generation_ = pages_->generation();
      held_.clear();
    }
    found = held_.emplace(number, std::move(page)).first;
  }
  number_ = number;
  open_ = found->second->bytes.data();
}

}  // namespace firstdiff
