// Marks the functions that a stand-in library offers.
#pragma once

#define STANDIN_EXPORT extern "C" __attribute__((visibility("default")))
