#nullable enable
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Runtime.ExceptionServices;

namespace Outrigger
{
    /// <summary>Runs the game's handlers, so that one which throws stops neither the rest nor the client.</summary>
    internal sealed class Events
    {
        private readonly List<Exception> _errors = new();
        private readonly ConcurrentQueue<Action> _posted = new();

        public void Raise(Action? handlers) => Each(handlers, it => it());
        public void Raise<T>(Action<T>? handlers, T argument) => Each(handlers, it => it(argument));
        public void Raise<T, U>(Action<T, U>? handlers, T first, U second) => Each(handlers, it => it(first, second));

        /// <summary>Has the next poll run it. Any thread may call this.</summary>
        public void Post(Action action) => _posted.Enqueue(action);

        public void RunPosted()
        {
            while (_posted.TryDequeue(out Action action)) Raise(action);
        }

        /// <summary>Throws what handlers have thrown since the last call.</summary>
        public void Rethrow()
        {
            Exception[] errors = _errors.ToArray();
            _errors.Clear();
            if (errors.Length == 1) ExceptionDispatchInfo.Throw(errors[0]);
            if (errors.Length > 1) throw new AggregateException(errors);
        }

        private void Each<T>(T? handlers, Action<T> call) where T : Delegate
        {
            foreach (Delegate handler in handlers?.GetInvocationList() ?? Array.Empty<Delegate>())
            {
                try
                {
                    call((T)handler);
                }
                catch (Exception error)
                {
                    _errors.Add(error);
                }
            }
        }
    }
}
