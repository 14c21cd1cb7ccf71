#include "normalize/readers/bytecode_encodings.h"

namespace isocache::normalize {
namespace {

using Shape = Encoding::Shape;

constexpr Encoding kBuiltinAttributes[] = {
    {0, "", Shape::kList},
    {1, "", Shape::kDictionary},
    {2, "", Shape::kString},
    {3, "$S:$T"},
    {4, "", Shape::kSymbol},
    {5, "symbol<$A,[$*A]>"},
    {6, "type<$T>"},
    {7, "unit"},
    {8, "", Shape::kNumber},
    {9, "", Shape::kNumber},
    {10, "callsite<$A,$A>"},
    {11, "file_line<$A,$u,$u>"},
    {12, "fused<[$*A]>"},
    {13, "fused<[$*A],$A>"},
    {14, "name_loc<$A,$A>"},
    {15, "unknown_loc"},
    {16, "", Shape::kResource},
    {17, "", Shape::kDenseArray},
    {18, "", Shape::kDense},
    {19, "", Shape::kDenseStrings},
    {20, "sparse<$T,$A,$A>"},
    {21, "", Shape::kDistinct},
    {22, "file_range<$A,[$*u]>"},
    {23, "affine_map<$r>"},
    {24, "affine_set<$r>"},
    {25, "strided<offset=$s,[$*s]>"},
};

constexpr Encoding kBuiltinTypes[] = {
    {0, "", Shape::kIntegerType},
    {1, "index"},
    {2, "($*T)->($*T)"},
    {3, "bf16"},
    {4, "f16"},
    {5, "f32"},
    {6, "f64"},
    {7, "f80"},
    {8, "f128"},
    {9, "complex<$T>"},
    {10, "memref<$d$T,$A>"},
    {11, "memref<space=$A,$d$T,$A>"},
    {12, "none"},
    {13, "tensor<$d$T>"},
    {14, "tensor<encoding=$A,$d$T>"},
    {15, "tuple<$*T>"},
    {16, "memref<*x$T>"},
    {17, "memref<space=$A,*x$T>"},
    {18, "tensor<*x$T>"},
    {19, "vector<$d$T>"},
    {20, "vector<scalable=[$*b],$d$T>"},
    {21, "tf32"},
    {22, "f8E5M2"},
    {23, "f8E4M3"},
    {24, "f8E4M3FN"},
    {25, "f8E5M2FNUZ"},
    {26, "f8E4M3FNUZ"},
    {27, "f8E4M3B11FNUZ"},
    {28, "f8E3M4"},
    {29, "f4E2M1FN"},
    {30, "f6E2M3FN"},
    {31, "f6E3M2FN"},
    {32, "f8E8M0FNU"},
    {33, "token"},
};

constexpr Encoding kStablehloAttributes[] = {
    {1, "#stablehlo.channel_handle<handle=$s,type=$s>"},
    {2, "#stablehlo.comparison_direction EQ NE GE GT LE LT", Shape::kEnum},
    {3, "#stablehlo.comparison_type NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED", Shape::kEnum},
    {4, "#stablehlo.conv<input=($s,$s,[$*s]),kernel=($s,$s,[$*s]),output=($s,$s,[$*s])>"},
    {5, "#stablehlo.dot<batching=[$*s]x[$*s],contracting=[$*s]x[$*s]>"},
    {6, "#stablehlo.fft_type FFT IFFT RFFT IRFFT", Shape::kEnum},
    {7,
     "#stablehlo.gather<offset=[$*s],collapsed=[$*s],batching=[$*s]x[$*s],index_map=[$*s],"
     "index_vector_dim=$s>"},
    {8, "#stablehlo.precision DEFAULT HIGH HIGHEST", Shape::kEnum},
    {9, "#stablehlo.rng_algorithm DEFAULT THREE_FRY PHILOX", Shape::kEnum},
    {10, "#stablehlo.rng_distribution 0 UNIFORM NORMAL", Shape::kEnum},
    {11,
     "#stablehlo.scatter<update_window=[$*s],inserted=[$*s],batching=[$*s]x[$*s],index_map=[$*s],"
     "index_vector_dim=$s>"},
    {12, "#stablehlo.transpose TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT", Shape::kEnum},
    {13, "#stablehlo.bounds<$*s>"},
    {14, "#stablehlo.output_operand_alias<[$*s],$s,[$*s]>"},
    {15, "#stablehlo.dot_algorithm<$T,$T,$T,$s,$s,$s,$b>"},
    {16, "#stablehlo.result_accuracy_mode DEFAULT HIGHEST TOLERANCE", Shape::kEnum},
    {17, "#stablehlo.result_accuracy<atol=$D,rtol=$D,ulps=$s,mode=$A>"},
    {18, "#stablehlo.replica_group_mesh_axes<$M,[$*Y]>"},
    {19, "#stablehlo.sub_axis_info<$s,$s>"},
    {20, "#stablehlo.axis_ref<$X,$c>"},
    {21, "#stablehlo.mesh_axis<$X,$s>"},
    {22, "#stablehlo.mesh<$A,$c>"},
};

constexpr Encoding kStablehloTypes[] = {{0, "!stablehlo.token"}, {1, "!stablehlo.future<$*T>"}};

constexpr Encoding kChloAttributes[] = {
    {0, "#chlo.comparison_direction EQ NE GE GT LE LT", Shape::kEnum},
    {1, "#chlo.comparison_type NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED", Shape::kEnum},
};

constexpr Encoding kVhloAttributes[] = {
    {1, "", Shape::kList},
    {2, "#vhlo.bool false true", Shape::kEnum},
    {3, "#vhlo.comparison_direction EQ NE GE GT LE LT", Shape::kEnum},
    {4, "#vhlo.comparison_type NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED", Shape::kEnum},
    {5, "#vhlo.api_version<$u>"},
    {6, "", Shape::kDictionary},
    {7, "#vhlo.fft_type FFT IFFT RFFT IRFFT", Shape::kEnum},
    {8, "", Shape::kNumber},
    {9, "", Shape::kNumber},
    {10, "#vhlo.output_operand_alias<[$*s],$s,[$*s]>"},
    {11, "#vhlo.precision DEFAULT HIGH HIGHEST", Shape::kEnum},
    {12, "#vhlo.rng_algorithm DEFAULT THREE_FRY PHILOX", Shape::kEnum},
    {13, "#vhlo.rng_distribution 0 UNIFORM NORMAL", Shape::kEnum},
    {14, "", Shape::kString},
    {15, "", Shape::kDense},
    {16, "#vhlo.transpose TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT", Shape::kEnum},
    {17, "type<$T>"},
    {18, "#vhlo.bounds<$*s>"},
    {19, "#vhlo.result_accuracy_mode DEFAULT HIGHEST TOLERANCE", Shape::kEnum},
    {20, "#vhlo.result_accuracy<atol=$D,rtol=$D,ulps=$s,mode=$A>"},
    {21, "#vhlo.sub_axis_info<$s,$s>"},
    {22, "#vhlo.axis_ref<$Y,$C>"},
    {23, "#vhlo.replica_group_mesh_axes<$M,$A>"},
    {24, "#vhlo.mesh_axis<$Y,$s>"},
    {25, "#vhlo.mesh<$A,$?>"},
};

// Tensors keep their dialect's name because VHLO packs one true element differently.
constexpr Encoding kVhloTypes[] = {
    {0, "i1"},
    {1, "complex<$T>"},
    {2, "bf16"},
    {3, "f16"},
    {4, "f32"},
    {5, "f64"},
    {6, "f8E4M3FN"},
    {7, "f8E5M2"},
    {8, "($*T)->($*T)"},
    {9, "index"},
    {10, "i4"},
    {11, "i8"},
    {12, "i16"},
    {13, "i32"},
    {14, "i64"},
    {15, "ui4"},
    {16, "ui8"},
    {17, "ui16"},
    {18, "ui32"},
    {19, "ui64"},
    {20, "!vhlo.tensor<$d$T>"},
    {21, "!vhlo.tensor<encoding=$A,$d$T>"},
    {22, "!vhlo.token"},
    {23, "tuple<$*T>"},
    {24, "!vhlo.quant<$u,$T,$T,$D,$s,$s,$s>"},
    {25, "!vhlo.tensor<*x$T>"},
    {26, "!vhlo.witness"},
    {27, "f8E4M3FNUZ"},
    {28, "f8E5M2FNUZ"},
    {29, "f8E4M3B11FNUZ"},
    {30, "!vhlo.quant_per_axis<$u,$T,$T,$u,$s,$s,[$*D],[$*s]>"},
    {31, "i2"},
    {32, "ui2"},
    {33, "none"},
    {34, "tf32"},
    {35, "f8E4M3"},
    {36, "f8E3M4"},
    {37, "f4E2M1FN"},
    {38, "f6E2M3FN"},
    {39, "f6E3M2FN"},
    {40, "f8E8M0FNU"},
    {41, "!vhlo.buffer<$d$T>"},
    {42, "!vhlo.future<$*T>"},
};

constexpr Encoding kQuantTypes[] = {
    {1, "!quant.any<$u,$T,$s,$s>"},
    {2, "!quant.any<$u,$T,$T,$s,$s>"},
    {3, "!quant.calibrated<$T,$D,$D>"},
    {4, "!quant.uniform<$u,$T,$T,$D,$s,$s,$s>"},
    {5, "!quant.per_axis<$u,$T,$T,$u,$s,$s,[$*D],[$*s]>"},
    {6, "!quant.sub_channel<$u,$T,$T,$s,$s,[$*s],[$*s],$A,$A>"},
};

constexpr Encoding kSdyAttributes[] = {
    {0, "#sdy.manual_axes<$*Y>"},
    {1, "$X=$s"},
    {2, "#sdy.mesh<[$*A],device_ids=[$*s]>"},
    {3, "#sdy.sub_axis_info<$s,$s>"},
    {4, "$X$?"},
    {5, "{$*A}<closed=$b,priority=$p>"},
    {6, "#sdy.sharding<$M,[$*A],replicated=[$*A]>"},
    {7, "#sdy.sharding_per_value<$*A>"},
    {8, "#sdy.dim_mapping<$*s>"},
    {9, "#sdy.tensor_mapping<$*A>"},
    {10, "#sdy.op_sharding_rule<[$*s],[$*A],[$*A],[$*s],[$*s],[$*s],[$*s],$b>"},
    {11, "#sdy.axis_ref_list<$*A>"},
    {12, "#sdy.list_of_axis_ref_lists<$*A>"},
    {13, "#sdy.all_to_all_param<[$*A],$s,$s>"},
    {14, "#sdy.all_to_all_param_list<$*A>"},
    {15, "#sdy.sharding<$M,[$*A],replicated=[$*A],unreduced=[$*A]>"},
    {16, "#sdy.sharding_per_value<$*A>"},
    {17, "#sdy.sharding<$M,[$*A],replicated=[$*A],unreduced=[$*A],reduction=$s>"},
};

}  // namespace

DialectEncodings EncodingsOf(std::string_view dialect) {
  if (dialect == "builtin") return {kBuiltinAttributes, kBuiltinTypes, true};
  if (dialect == "stablehlo") return {kStablehloAttributes, kStablehloTypes};
  if (dialect == "vhlo") return {kVhloAttributes, kVhloTypes};
  if (dialect == "chlo") return {kChloAttributes, {}};
  if (dialect == "sdy") return {kSdyAttributes, {}};
  if (dialect == "quant") return {{}, kQuantTypes};
  return {};
}

}  // namespace isocache::normalize
