// Finding the terms that a faulty sum left out.
#pragma once

#include <string>
#include <vector>

#include "formats/findings.h"

namespace firstdiff {

struct FailedSum {
  JudgedElement element;
  std::vector<double> terms;  ///< Equally many in each sum. For a convolution, channel by channel.
};

/// A sentence if leaving out the same terms from every sum gives the values found, or else empty.
/// `taps` is the size of a convolution's kernel, and 1 for other sums.
std::string missing_terms(const std::vector<FailedSum>& sums, int64_t taps);

}  // namespace firstdiff
