#pragma once

#include <cstdint>

// The field numbers of onnx.proto that Tempra interprets, one namespace a message.
namespace tempra::onnx::schema {

// clang-format off
namespace model {
enum : std::uint32_t { IrVersion = 1, ProducerName = 2, ProducerVersion = 3, Graph = 7, Opset = 8,
                       Function = 25 };
}
namespace opset {
enum : std::uint32_t { Domain = 1, Version = 2 };
}
namespace function {
enum : std::uint32_t { Name = 1, Input = 4, Output = 5, AttributeName = 6, Node = 7, Opset = 9, Domain = 10,
                       Attribute = 11, Overload = 13 };
}
namespace graph {
enum : std::uint32_t { Node = 1, Name = 2, Initializer = 5, Input = 11, Output = 12, ValueInfo = 13,
                       SparseInitializer = 15 };
}
namespace node {
enum : std::uint32_t { Input = 1, Output = 2, Name = 3, OpType = 4, Attribute = 5, Domain = 7, Overload = 8 };
}
namespace attribute {
enum : std::uint32_t { Name = 1, Float = 2, Int = 3, String = 4, Tensor = 5, Graph = 6, Floats = 7, Ints = 8,
                       Strings = 9, Graphs = 11, Kind = 20, Reference = 21, SparseTensor = 22 };
}
/// The values of attribute::Kind.
namespace kind {
enum : int { Float = 1, Int = 2, String = 3, Tensor = 4, Graph = 5, Floats = 6, Ints = 7, Strings = 8,
             Graphs = 10, SparseTensor = 11 };
}
namespace value_info {
enum : std::uint32_t { Name = 1, Type = 2 };
}
namespace type {
enum : std::uint32_t { Tensor = 1, Sequence = 4, Map = 5, Opaque = 7, SparseTensor = 8, Optional = 9 };
}
namespace tensor_type {
enum : std::uint32_t { ElementType = 1, Shape = 2 };
}
namespace shape {
enum : std::uint32_t { Axis = 1 };
}
namespace axis {
enum : std::uint32_t { Length = 1, Name = 2 };
}
namespace tensor {
enum : std::uint32_t { Dims = 1, DataType = 2, Segment = 3, Floats = 4, Int32s = 5, Int64s = 7, Name = 8,
                       Raw = 9, Doubles = 10, Uint64s = 11, External = 13, Location = 14 };
}
namespace sparse_tensor {
enum : std::uint32_t { Values = 1, Indices = 2, Dims = 3 };
}
namespace entry {
enum : std::uint32_t { Key = 1, Value = 2 };
}
// clang-format on

}  // namespace tempra::onnx::schema
