#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Outrigger
{
    /// <summary>Keeps an object of yours, such as a <c>GameObject</c>, for each instance under a root.</summary>
    public sealed class SceneSync<T> : IDisposable where T : class
    {
        private readonly Game _game;
        private readonly Instance _root;
        private readonly Func<Instance, T?> _create;
        private readonly Action<T, CFrame> _move;
        private readonly Action<T> _destroy;
        private readonly Dictionary<Instance, T?> _objects = new();
        private long _revision = -1;

        /// <summary><paramref name="create"/> gives null for an instance that needs none. All are destroyed when the game ends.</summary>
        public SceneSync(Game game, Instance root, Func<Instance, T?> create, Action<T, CFrame> move, Action<T> destroy)
        {
            (_game, _root, _create, _move, _destroy) = (game, root, create, move, destroy);
            game.Ended += Dispose;
        }

        public T? this[Instance instance] => _objects.GetValueOrDefault(instance);

        /// <summary>Call it in each frame, after polling. It moves the objects of parts smoothly.</summary>
        public void Update()
        {
            if (_revision < _game.Mirror.Revision)
            {
                _revision = _game.Mirror.Revision;
                KeepOnly(_root.Descendants().ToList());
            }
            foreach (var (instance, item) in _objects)
            {
                if (item != null && instance.IsA("Part")) _move(item, _game.Interpolated(instance));
            }
        }

        public void Dispose()
        {
            _game.Ended -= Dispose;
            _revision = long.MaxValue;
            KeepOnly(new());
        }

        private void KeepOnly(List<Instance> instances)
        {
            foreach (Instance gone in _objects.Keys.Except(instances).ToList())
            {
                if (_objects.Remove(gone, out T? item) && item != null) _destroy(item);
            }
            foreach (Instance instance in instances.Where(it => !_objects.ContainsKey(it))) _objects[instance] = _create(instance);
        }
    }
}
