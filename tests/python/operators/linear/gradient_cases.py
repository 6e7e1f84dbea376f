"""Gradient cases for matrix products."""

from support.gradients import case

for a, b in [((3, 4), (4, 5)), ((2, 3, 4), (4, 5)), ((4,), (4, 5)), ((3, 4), (4,)), ((4,), (4,)),
             ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (2, 4, 3))]:  # fmt: skip
    case("MatMul(a, b)", a=a, b=b)
case("Gemm<alpha = 0.5, beta = 2.0, transA = 1>(a, b, c)", a=(4, 3), b=(4, 5), c=(3, 1))
case("Gemm<transB = 1>(a, b, c)", a=(3, 4), b=(5, 4), c=(5,))
case('Einsum<equation = "bij,jk->kbi">(a, b)', a=(2, 3, 4), b=(4, 2))
case("com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(a, b)", a=(2, 3, 4), b=(5, 4))
