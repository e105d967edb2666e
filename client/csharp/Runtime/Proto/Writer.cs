#nullable enable
using System;
using System.Collections.Generic;
using System.Text;

namespace Outrigger.Proto
{
    /// <summary>Builds one protobuf message.</summary>
    internal sealed class Writer
    {
        private readonly List<byte> _bytes = new();

        public int Length => _bytes.Count;

        public byte[] ToArray() => _bytes.ToArray();

        public Writer Put(VarintField field, ulong value) => Tag((int)field, 0).Varint(value);
        public Writer Put(VarintField field, bool value) => Put(field, value ? 1UL : 0UL);
        public Writer Put(FloatField field, float value) => Tag((int)field, 5).Raw(BitConverter.GetBytes(value));
        public Writer Put(DoubleField field, double value) => Tag((int)field, 1).Raw(BitConverter.GetBytes(value));
        public Writer Put(BytesField field, IReadOnlyCollection<byte> value) =>
            Tag((int)field, 2).Varint((ulong)value.Count).Raw(value);
        public Writer Put(TextField field, string value) => Put((BytesField)field, Encoding.UTF8.GetBytes(value));
        public Writer Put(MessageField field, Writer value) => Put((BytesField)field, value._bytes);

        private Writer Tag(int number, int wireType) => Varint((ulong)(number << 3 | wireType));

        private Writer Varint(ulong value)
        {
            for (; value > 127; value >>= 7) _bytes.Add((byte)(value | 128));
            _bytes.Add((byte)value);
            return this;
        }

        private Writer Raw(IEnumerable<byte> bytes)
        {
            _bytes.AddRange(bytes);
            return this;
        }
    }
}
