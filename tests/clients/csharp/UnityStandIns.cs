// Just enough of Unity's names for the manual's example to compile.

namespace UnityEngine;

public enum PrimitiveType { Capsule, Cube }

public record struct Vector3(float x, float y, float z);

public record struct Quaternion(float x, float y, float z, float w);

public class Object { public static void Destroy(Object it) { } }

public class MonoBehaviour : Object { }

public class Transform { public void SetPositionAndRotation(Vector3 position, Quaternion rotation) { } }

public class GameObject : Object
{
    public readonly Transform transform = new();
    public static GameObject CreatePrimitive(PrimitiveType type) => new();
}

public static class Input { public static float GetAxis(string name) => 0; }

public static class Debug { public static void Log(object? message) { } }
