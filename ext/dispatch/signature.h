// An op with its attributes and input types, inferred and planned once. Equal signatures are one object.
#pragma once

#include <map>
#include <span>

#include "dispatch/op.h"
#include "tensor/array.h"

namespace mg {

struct Signature : Counted<Signature> {
  Op* op = nullptr;
  Foreign owner;       // keeps the op alive
  Foreign attributes;  // null when the op has none
  std::vector<Ref<Type>> inputs, outputs;
  std::shared_ptr<const Kernel> kernel;  // null unless the op is native
  uint64_t hits = 0;

  // Traced rules, by which gradients are wanted and given (see tape/rule.h). The array serves small ops quickly.
  Ref<Tape> few_rules[8];
  std::map<std::vector<bool>, Ref<Tape>> rules;

  Signature();
  ~Signature();
};

// The inference cache. A NumPy function with no `infer` has to run before its outputs are known: it then runs on
// `values` and leaves its results in `results`, or, without them, on ones.
Ref<Signature> signature_for(Op& op, std::span<Type* const> types, const Foreign& attributes,
                             Array* const* values = nullptr, std::vector<Ref<Array>>* results = nullptr);

// Computes one instruction, whichever tier serves it. Nothing is recorded.
void execute(const Signature& signature, Array* const* inputs, Ref<Array>* outputs);

constexpr int64_t kLongKernel = 1 << 17;  // the cost above which other threads may run meanwhile

struct InferenceCounts {
  uint64_t hits, misses, entries;
};
InferenceCounts inference_counts();
void clear_signatures();

}  // namespace mg
