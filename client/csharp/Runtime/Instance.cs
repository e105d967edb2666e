#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    /// <summary>One instance in the mirror of the server's tree. Only the server changes it.</summary>
    public class Instance
    {
        internal readonly Dictionary<string, object?> Properties = new(), OwnAttributes = new();
        internal Events Events = null!;
        private readonly HashSet<Instance> _children = new();
        private Instance[]? _sorted;
        private ulong _order;

        internal Instance() { }

        public event Action<string>? Changed, AttributeChanged;

        /// <summary>A subtree arrives whole, with one of these for its top.</summary>
        public event Action<Instance>? ChildAdded, ChildRemoved;

        /// <summary>It is about to be destroyed, hidden or left behind, and can still be read.</summary>
        public event Action? Destroying;

        /// <summary>A child has come or has a new name, or this instance has been destroyed.</summary>
        private event Action? Stirred;

        /// <summary>Its number on this server.</summary>
        public ulong Id { get; internal set; }
        public string ClassName { get; internal set; } = "";
        public string Name => Get<string>("name");
        public Instance? Parent { get; private set; }
        public bool Destroyed { get; internal set; }

        /// <summary>
        /// Whether it is being removed, or was, only for being too far away. It then comes back as a new
        /// instance.
        /// </summary>
        public bool OutOfRange { get; internal set; }
        public IReadOnlyDictionary<string, object?> Attributes => OwnAttributes;
        public IReadOnlyList<Instance> Children => _sorted ??= _children.OrderBy(it => it._order).ToArray();

        /// <summary>Its path from the top, such as <c>world.dock.crate</c>.</summary>
        public string FullName => Parent == null ? Name : $"{Parent.FullName}.{Name}";

        /// <summary>
        /// Reads a property by its name in Luau, as in <c>Get&lt;Vector3&gt;("position")</c>. Numbers are
        /// doubles.
        /// </summary>
        public T Get<T>(string property) => Properties.TryGetValue(property, out object? value)
            ? (T)value!
            : throw new ArgumentException($"{ClassName} has no property \"{property}\"");

        public object? GetAttribute(string name) => OwnAttributes.GetValueOrDefault(name);

        public bool IsA(string className) => className == ClassName || (className, ClassName) is ("Part", "Character");

        /// <summary>Parents come before their children.</summary>
        public IEnumerable<Instance> Descendants()
        {
            for (var waiting = new Stack<Instance>(Children.Reverse()); waiting.TryPop(out Instance next);)
            {
                yield return next;
                foreach (Instance child in next.Children.Reverse()) waiting.Push(child);
            }
        }

        public Instance? Find(string name) => Children.FirstOrDefault(it => it.Name == name);

        /// <summary>As <see cref="Find"/>, for a child that must be there.</summary>
        public T Child<T>(string name) where T : Instance =>
            Find(name) as T ?? throw new ArgumentException($"{Name} has no child \"{name}\" of that kind");

        /// <summary>Gives null if this instance is destroyed first.</summary>
        public Task<Instance?> WaitForChildAsync(string name, CancellationToken cancellation = default)
        {
            var found = new TaskCompletionSource<Instance?>();
            CancellationTokenRegistration registration = default;
            void Look()
            {
                if (Find(name) == null && !Destroyed && !cancellation.IsCancellationRequested) return;
                Stirred -= Look;
                registration.Dispose();
                _ = cancellation.IsCancellationRequested ? found.TrySetCanceled(cancellation)
                    : found.TrySetResult(Find(name));
            }
            registration = cancellation.Register(() => Events.Post(Look));
            Stirred += Look;
            Look();
            return found.Task;
        }

        public override string ToString() => Name;

        internal void Place(Instance? parent, ulong order)
        {
            if (Parent?._children.Remove(this) == true) Parent._sorted = null;
            (Parent, _order) = (parent, order);
            if (Parent?._children.Add(this) == true) Parent._sorted = null;
        }

        internal void TellChanged(string name, bool isAttribute)
        {
            Events.Raise(isAttribute ? AttributeChanged : Changed, name);
            if (name == "name") Events.Raise(Parent?.Stirred);
        }

        internal void TellChild(Instance child, bool isAdded)
        {
            Events.Raise(isAdded ? ChildAdded : ChildRemoved, child);
            Events.Raise(Stirred);
        }

        internal void TellEnd() => Events.Raise(Destroyed ? Stirred : Destroying);
    }

    public sealed class Player : Instance
    {
        internal Player() { }

        /// <summary>The same on every server.</summary>
        public string PlayerId => Get<string>("id");
        public Instance? Character => Get<Instance?>("character");
    }
}
