// Packing the weights of kProject, kBackProject and kLookUp.
#pragma once

#include "providers/cpu/compute/quantized/packed_matrix.h"
#include "providers/cpu/lowering/lowering.h"

namespace onward::cpu {

/// Takes x, the choices and a PackedMatrix for each expert, and computes what kProject does.
constexpr const char* kExpertLinear = "onward.cpu.ExpertLinear";
/// Takes x, nothing and a packed matrix, and multiplies them as a RepackedGemm does. Either of
/// these two products is with the matrix's transpose if it is 'backward'.
constexpr const char* kRepackedLinear = "onward.cpu.RepackedLinear";
/// Takes indices and a PackedMatrix, and gives those of its columns. So a table of embeddings
/// shares its memory with the product that is tied to it.
constexpr const char* kPackedLookUp = "onward.cpu.PackedLookUp";

void define_stored_ops(OpRegistry& ops);
Rules stored_packing_rules(const simd::Kernels& simd, const Lowering& lowering, Team& team);

/// Describes the weights of a node of those operators.
PackedMatrix packed_matrix_of(const simd::Kernels& simd, const Node& node);

std::unique_ptr<MatrixPacker> make_matrix_packer(const simd::Kernels& simd);

}  // namespace onward::cpu
