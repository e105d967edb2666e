#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Numerics;
using System.Text.RegularExpressions;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>Encodes one message's values. What a server would refuse throws here, where it is sent.</summary>
    internal sealed class Encoder
    {
        private const int MaxArguments = 16, MaxLevels = 8, MaxValues = 256, MaxBytes = 32 << 10;
        private const long MaxExact = 1L << 53;
        private readonly Func<ulong, Instance?> _lookup;
        private readonly double _maxValues;
        private int _count;

        public Encoder(Func<ulong, Instance?> lookup, Instance? remote) =>
            (_lookup, _maxValues) = (lookup, remote?.Get<double>("maxValues") ?? MaxValues);

        /// <summary>With <paramref name="accepts"/>, such as <c>vec3, number?</c>, they must fit that.</summary>
        public Writer EncodeAll(IReadOnlyList<object?> args, string? accepts = null)
        {
            if (args.Count > MaxArguments)
            {
                throw new ArgumentException($"too many arguments: the limit is {MaxArguments}");
            }
            var (list, wanted) = (new Writer(), Regex.Replace(accepts ?? "", @"\s", "").Split(',', StringSplitOptions.RemoveEmptyEntries));
            for (int index = 0; index < Math.Max(args.Count, wanted.Length); index++)
            {
                var (got, value) = index < args.Count ? Encode(args[index], $"argument {index + 1}", 0) : ("nil", null);
                string want = index < wanted.Length ? wanted[index] : "nil", kind = want.TrimEnd('?');
                bool fits = got == kind || (got == "empty" && kind is "list" or "table")
                    || (got == "nil" && want != kind);
                if (accepts != null && !fits)
                {
                    throw new ArgumentException($"argument {index + 1} must be {want}, got {got.Replace("empty", "list")}: the remote accepts \"{accepts}\"");
                }
                if (value != null) list.Put(ValuesFields.Values, value);
            }
            return list.Length <= MaxBytes ? list : throw new ArgumentException("too large: the limit is 32 KB");
        }

        private (string Kind, Writer? Value) Encode(object? value, string path, int level)
        {
            if (++_count > _maxValues) throw new ArgumentException($"too many values: the limit is {_maxValues}");
            double Finite(double number) =>
                double.IsFinite(number) ? number
                    : throw new ArgumentException($"{path}: NaN and infinity cannot be sent");
            // The numbers of each math type are its fields from 1 on.
            Writer Numbers(bool areFloats, params double[] numbers) =>
                numbers.Select((it, index) => (Value: Finite(it), Field: index + 1))
                .Aggregate(new Writer(), (all, it) => areFloats ? all.Put((FloatField)it.Field, (float)it.Value)
                    : all.Put((DoubleField)it.Field, it.Value));
            Writer Vector(Vector3 it) => Numbers(true, it.X, it.Y, it.Z);
            Writer Rotation(Quaternion it) => Numbers(true, it.X, it.Y, it.Z, it.W);
            // After a move to another server, the same id is some other instance's.
            ulong Id(Instance it) => _lookup(it.Id) == it ? it.Id : 0;
            var wire = new Writer();
            return value switch
            {
                null => ("nil", wire),
                bool it => ("bool", wire.Put(ValueFields.Flag, it)),
                long and (> MaxExact or < -MaxExact) or ulong and > MaxExact =>
                    throw new ArgumentException($"{path}: Luau would round {value}, so send it as text"),
                double or float or int or uint or long or ulong or short or ushort or byte or sbyte =>
                    ("number", wire.Put(ValueFields.Number,
                        Finite(Convert.ToDouble(value, CultureInfo.InvariantCulture)))),
                string it => ("string", wire.Put(ValueFields.Text, it)),
                byte[] it => ("buffer", wire.Put(ValueFields.Buffer, it)),
                Vec2 it => ("vec2", wire.Put(ValueFields.Vec2, Numbers(false, it.X, it.Y))),
                Vector3 it => ("vec3", wire.Put(ValueFields.Vec3, Vector(it))),
                Vec4 it => ("vec4", wire.Put(ValueFields.Vec4, Numbers(false, it.X, it.Y, it.Z, it.W))),
                Quaternion it => ("quat", wire.Put(ValueFields.Quat, Rotation(it))),
                CFrame it => ("cframe", wire.Put(ValueFields.Cframe,
                    new Writer().Put(CFrameFields.Position, Vector(it.Position))
                        .Put(CFrameFields.Rotation, Rotation(it.Rotation)))),
                Rgba it => ("color", wire.Put(ValueFields.Color, Numbers(false, it.R, it.G, it.B, it.A))),
                UDim2 it => ("udim2",
                    wire.Put(ValueFields.Udim2, Numbers(false, it.XScale, it.XOffset, it.YScale, it.YOffset))),
                Player it => ("player", wire.Put(ValueFields.Player, Id(it))),
                Instance it => ("instance", wire.Put(ValueFields.Instance, Id(it))),
                IList or IDictionary when level == MaxLevels =>
                    throw new ArgumentException($"{path}: nested too deep: the limit is {MaxLevels} levels"),
                IList it => EncodeList(it, path, level + 1),
                IDictionary it => EncodeTable(it, path, level + 1),
                _ => throw new ArgumentException($"{path}: {value} is of a type that cannot be sent"),
            };
        }

        private (string, Writer) EncodeList(IList items, string path, int level)
        {
            var list = new Writer();
            for (int index = 0; index < items.Count; index++)
            {
                object item = items[index] ?? throw new ArgumentException($"{path}: a list cannot hold null");
                list.Put(ValuesFields.Values, Encode(item, $"{path}[{index}]", level).Value!);
            }
            return (items.Count > 0 ? "list" : "empty", new Writer().Put(ValueFields.List, list));
        }

        private (string, Writer) EncodeTable(IDictionary entries, string path, int level)
        {
            var table = new Writer();
            foreach (DictionaryEntry entry in entries)
            {
                string key = entry.Key as string
                    ?? throw new ArgumentException($"{path}: a dictionary's keys must be text");
                if (entry.Value == null) continue;
                Writer value = Encode(entry.Value, $"{path}.{key}", level).Value!;
                table.Put(TableFields.Entries, new Writer().Put(EntriesEntryFields.Key, key)
                    .Put(EntriesEntryFields.Value, value));
            }
            return table.Length > 0 ? ("table", new Writer().Put(ValueFields.Table, table))
                : EncodeList(Array.Empty<object>(), path, level);
        }
    }
}
