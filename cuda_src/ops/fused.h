// What a generated `Fused<Lines>` struct offers the kernels that run it. It holds, for each of `Lines` lines,
// the values that a whole line shares. Its functions end in one argument for each operand, with outputs by
// reference.
//
//   start(line, ...)                          computes what is known before any reduction
//   term(phase, line, ...)                    the element's contribution to that phase's reduction
//   finish_phase(phase, line, state, n, ...)  finishes the reduction of n elements, and computes what follows
//   write_elements, write_lines               assign the outputs
//
// For the CPU, `term` and `write_elements` also take a cache for one costly value of the element, and whether
// it holds that value already. Phase number `caching_phase` fills it, so that a softmax computes one exp.
#pragma once

#include "ops/reducers.h"

namespace pm {

template <int Number> struct Phase {};

template <class F, int Number> using ReducerOf = decltype(F::reducer(Phase<Number>()));

}  // namespace pm
