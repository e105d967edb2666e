#nullable enable
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;

namespace Outrigger.Proto
{
    // A field's number has its type, so a field cannot be read or written as any other.
    internal enum VarintField { }
    internal enum Fixed64Field { }
    internal enum FloatField { }
    internal enum DoubleField { }
    internal enum TextField { }
    internal enum BytesField { }
    internal enum MessageField { }

    /// <summary>One protobuf message. Whatever is malformed throws when it is read.</summary>
    internal sealed class Reader
    {
        private const int MaxDepth = 64;
        private readonly List<(int Number, ulong Varint, ArraySegment<byte> Bytes)> _fields = new();
        private readonly int _depth;

        public Reader(ArraySegment<byte> bytes, int depth = 0)
        {
            _depth = depth <= MaxDepth ? depth : throw new InvalidDataException("a message is nested too deep");
            while (bytes.Count > 0)
            {
                ulong tag = TakeVarint(ref bytes);
                ulong varint = (tag & 7) is 0 or 2 ? TakeVarint(ref bytes) : 0;
                int size = (tag & 7) switch { 0 => 0, 1 => 8, 2 => checked((int)varint), 5 => 4, _ => -1 };
                _fields.Add(((int)(tag >> 3), varint, (tag & 7) == 0 ? default : bytes.Slice(0, size)));
                bytes = bytes.Slice(size);
            }
        }

        public static Reader Empty => new(Array.Empty<byte>());

        /// <summary>The number of the field that is set, for a message that is one <c>oneof</c>.</summary>
        public int Kind => _fields.Count > 0 ? _fields[^1].Number : 0;

        public static ulong TakeVarint(ref ArraySegment<byte> bytes)
        {
            ulong value = 0;
            for (int index = 0; index < 10; index++)
            {
                value |= (ulong)(bytes[index] & 127) << (7 * index);
                if (bytes[index] >= 128) continue;
                bytes = bytes.Slice(index + 1);
                return value;
            }
            throw new InvalidDataException("a number is too long");
        }

        /// <summary>Adds a later frame's fields, as protobuf merges messages.</summary>
        public void Merge(Reader later) => _fields.AddRange(later._fields);

        public ulong? Find(VarintField field) => Last((int)field) is int at and >= 0 ? _fields[at].Varint : null;
        public Reader? Find(MessageField field) =>
            Last((int)field) < 0 ? null : new(Get((BytesField)field), _depth + 1);
        public string? Find(TextField field) =>
            Last((int)field) < 0 ? null : Encoding.UTF8.GetString(Get((BytesField)field));

        public ulong Get(VarintField field) => Find(field) ?? 0;
        public Reader Get(MessageField field) => Find(field) ?? Empty;
        public string Get(TextField field) => Find(field) ?? "";
        public float Get(FloatField field) => Last((int)field) < 0 ? 0 : BitConverter.ToSingle(Get((BytesField)field));
        public double Get(DoubleField field) =>
            Last((int)field) < 0 ? 0 : BitConverter.ToDouble(Get((BytesField)field));
        public ArraySegment<byte> Get(BytesField field) =>
            Last((int)field) is int at and >= 0 ? _fields[at].Bytes : Array.Empty<byte>();

        public IEnumerable<ArraySegment<byte>> All(BytesField field) =>
            _fields.Where(it => it.Number == (int)field).Select(it => it.Bytes);
        public IEnumerable<Reader> All(MessageField field) =>
            All((BytesField)field).Select(it => new Reader(it, _depth + 1));
        public IEnumerable<string> All(TextField field) =>
            All((BytesField)field).Select(it => Encoding.UTF8.GetString(it));
        public List<float> All(FloatField field) => Packed((int)field, 4, it => BitConverter.ToSingle(it));
        public List<double> All(DoubleField field) => Packed((int)field, 8, it => BitConverter.ToDouble(it));

        public List<ulong> All(VarintField field)
        {
            var all = new List<ulong>();
            foreach (var (_, varint, bytes) in _fields.Where(it => it.Number == (int)field))
            {
                if (bytes.Array == null) all.Add(varint);
                for (var rest = bytes; rest.Count > 0;) all.Add(TakeVarint(ref rest));
            }
            return all;
        }

        private List<T> Packed<T>(int number, int size, Func<ArraySegment<byte>, T> read)
        {
            var all = new List<T>();
            foreach (var bytes in All((BytesField)number))
            {
                for (int at = 0; at < bytes.Count; at += size) all.Add(read(bytes.Slice(at, size)));
            }
            return all;
        }

        private int Last(int number)
        {
            int at = _fields.Count - 1;
            while (at >= 0 && _fields[at].Number != number) at--;
            return at;
        }
    }
}
