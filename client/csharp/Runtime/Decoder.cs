#nullable enable
using System;
using System.Linq;
using System.Numerics;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>Turns values on the wire into objects.</summary>
    internal static class Decoder
    {
        public static object?[] DecodeAll(Reader list, Func<ulong, Instance?> lookup) =>
            list.All(ValuesFields.Values).Select(it => Decode(it, lookup)).ToArray();

        public static object? Decode(Reader value, Func<ulong, Instance?> lookup)
        {
            Reader Inner() => value.Get((MessageField)value.Kind);
            // The numbers of each math type are its fields from 1 on.
            double[] Doubles() => new[] { 1, 2, 3, 4 }.Select(it => (DoubleField)it).Select(Inner().Get).ToArray();
            return value.Kind switch
            {
                (int)ValueFields.Flag => value.Get(ValueFields.Flag) != 0,
                (int)ValueFields.Number => value.Get(ValueFields.Number),
                (int)ValueFields.Text => value.Get(ValueFields.Text),
                (int)ValueFields.Buffer => value.Get(ValueFields.Buffer).ToArray(),
                (int)ValueFields.Vec2 when Doubles() is var it => new Vec2(it[0], it[1]),
                (int)ValueFields.Vec3 => Vector(Inner()),
                (int)ValueFields.Vec4 when Doubles() is var it => new Vec4(it[0], it[1], it[2], it[3]),
                (int)ValueFields.Quat => Rotation(Inner()),
                (int)ValueFields.Cframe => new CFrame(Vector(Inner().Get(CFrameFields.Position)),
                    Rotation(Inner().Find(CFrameFields.Rotation))),
                (int)ValueFields.Color when Doubles() is var it => new Rgba(it[0], it[1], it[2], it[3]),
                (int)ValueFields.Udim2 when Doubles() is var it => new UDim2(it[0], it[1], it[2], it[3]),
                (int)ValueFields.Instance or (int)ValueFields.Player => lookup(value.Get((VarintField)value.Kind)),
                (int)ValueFields.List => DecodeAll(Inner(), lookup),
                (int)ValueFields.Table => Inner().All(TableFields.Entries)
                    .ToDictionary(it => it.Get(EntriesEntryFields.Key), it =>
                        Decode(it.Get(EntriesEntryFields.Value), lookup)),
                _ => null,
            };
        }

        private static Vector3 Vector(Reader it) =>
            new(it.Get(Vec3Fields.X), it.Get(Vec3Fields.Y), it.Get(Vec3Fields.Z));

        private static Quaternion Rotation(Reader? it) => it == null
            ? Quaternion.Identity
            : new(it.Get(QuatFields.X), it.Get(QuatFields.Y), it.Get(QuatFields.Z), it.Get(QuatFields.W));
    }
}
