// Reading a JSON report of `compare` back.
#pragma once

#include "compare/result/report.h"
#include "formats/core/json.h"

namespace firstdiff {

/// Reads as much of the report as a cell needs, with the verdicts that --judge replay would give.
Report replay_side_of(const JsonNode& json);

/// Empty for null.
std::string word_in(const JsonNode& object, std::string_view key);
std::vector<std::string> words_in(const JsonNode& list);
Notes notes_in(const JsonNode& list);
std::map<std::string, std::string> named_words_in(const JsonNode& object);

}  // namespace firstdiff
