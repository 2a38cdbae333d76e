// The rows of the table of explanations, each defined in the file of its name.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff::explanations {

// clang-format off
namespace accumulation_noise { Explanation row(); }
namespace any_pieces { Explanation row(); }
namespace disputed_elements { Explanation row(); }
namespace evident_winograd { Explanation row(); }
namespace exact_accumulation { Explanation row(); }
namespace few_half_steps { Explanation row(); }
namespace float32_noise { Explanation row(); }
namespace float32_results { Explanation row(); }
namespace half_results { Explanation row(); }
namespace half_running_sum { Explanation row(); }
namespace half_steps { Explanation row(); }
namespace known_pieces { Explanation row(); }
namespace narrowed_operands { Explanation row(); }
namespace never_written { Explanation row(); }
namespace omitted_terms { Explanation row(); }
namespace one_pass_variance { Explanation row(); }
namespace one_sided_rounding { Explanation row(); }
namespace rounding { Explanation row(); }
namespace saturated_pairs { Explanation row(); }
namespace scaled_output { Explanation row(); }
namespace stored_scan { Explanation row(); }
namespace tensor_core_transform { Explanation row(); }
namespace tf32_noise { Explanation row(); }
namespace tolerance { Explanation row(); }
namespace transform { Explanation row(); }
// clang-format on

}  // namespace firstdiff::explanations
