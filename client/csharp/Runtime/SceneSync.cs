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
        private List<Instance> _parts = new();
        private long _revision = -1;
        private bool _isDisposed;

        /// <summary>
        /// <paramref name="create"/> gives null for an instance that needs none. All are destroyed when the game ends.
        /// </summary>
        public SceneSync(Game game, Instance root, Func<Instance, T?> create, Action<T, CFrame> move, Action<T> destroy)
        {
            (_game, _root, _create, _move, _destroy) = (game, root, create, move, destroy);
            game.Ended += Dispose;
        }

        public T? this[Instance instance] => _objects.GetValueOrDefault(instance);

        /// <summary>Call it in each frame, after polling. It moves the objects of parts smoothly.</summary>
        public void Update()
        {
            if (!_isDisposed && _revision != _game.Mirror.Revision)
            {
                KeepOnly(_root.Descendants().ToList());
                _revision = _game.Mirror.Revision;
            }
            foreach (Instance part in _parts)
            {
                if (this[part] is T item) _move(item, _game.Interpolated(part));
            }
        }

        /// <summary>Leaves an instance's object alone from now on, as when you have destroyed it yourself.</summary>
        public void Forget(Instance instance) => _objects[instance] = null;

        public void Dispose()
        {
            _game.Ended -= Dispose;
            _isDisposed = true;
            KeepOnly(new());
        }

        /// <summary>If a callback throws, the next update goes on from there.</summary>
        private void KeepOnly(List<Instance> instances)
        {
            _parts = instances.FindAll(it => it.IsA("Part"));
            foreach (Instance gone in _objects.Keys.Except(instances).ToList())
            {
                if (_objects.Remove(gone, out T? item) && item != null) _destroy(item);
            }
            foreach (Instance instance in instances.Where(it => !_isDisposed && _objects.TryAdd(it, null)))
            {
                T? item = _create(instance);
                if (!_isDisposed) _objects[instance] = item;
                else if (item != null) _destroy(item);
            }
        }
    }
}
