#nullable enable
using System.Numerics;

namespace Outrigger
{
    // Luau's math types, as data. Its Vector3 and Quat are those of System.Numerics.

    /// <summary>Luau's <c>Vector2</c>, which has 64-bit numbers.</summary>
    public readonly struct Vec2
    {
        public readonly double X, Y;
        public Vec2(double x, double y) => (X, Y) = (x, y);
    }

    /// <summary>Luau's <c>Vector4</c>, which has 64-bit numbers.</summary>
    public readonly struct Vec4
    {
        public readonly double X, Y, Z, W;
        public Vec4(double x, double y, double z, double w) => (X, Y, Z, W) = (x, y, z, w);
    }

    /// <summary>Luau's <c>Color</c>. Channels run from 0 to 1.</summary>
    public readonly struct Rgba
    {
        public readonly double R, G, B, A;
        public Rgba(double r, double g, double b, double a = 1) => (R, G, B, A) = (r, g, b, a);
    }

    public readonly struct UDim2
    {
        public readonly double XScale, XOffset, YScale, YOffset;
        public UDim2(double xScale, double xOffset, double yScale, double yOffset) =>
            (XScale, XOffset, YScale, YOffset) = (xScale, xOffset, yScale, yOffset);
    }

    public readonly struct CFrame
    {
        public readonly Vector3 Position;
        public readonly Quaternion Rotation;
        public CFrame(Vector3 position, Quaternion rotation) => (Position, Rotation) = (position, rotation);
    }
}
