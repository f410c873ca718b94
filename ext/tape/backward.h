// A backward pass: lay the graph out, find its bprop tape, fill the slots, run.
#pragma once

#include <string>

#include "tape/node.h"

namespace mg {

struct Request {
  std::vector<Value> outputs;
  std::vector<Value> seeds;    // of the outputs' types; an empty one means ones
  std::vector<Value> targets;  // leaves and arguments
  bool accumulate = false;     // in place of targets: add to every leaf's `.grad`
  uint64_t site = 0;
  uint64_t free_from = UINT64_MAX;  // nodes from this id on give up what they saved, unless the pass is recorded
  std::string why_direct;
  uint64_t call = 0;
};

struct Gradients {
  std::vector<Value> values;  // by target
  bool recorded = false;      // whether they can be differentiated again
};

Gradients backward(const Request& request);

// A fresh identity for an argument of a `grad` call, which only that call differentiates.
Value make_argument(Value value);

}  // namespace mg
