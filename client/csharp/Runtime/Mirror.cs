#nullable enable
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Numerics;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>Applies a server's updates to the tree, and then raises its instances' events.</summary>
    internal sealed class Mirror
    {
        public readonly Instance World, Players, Resources;

        /// <summary>Rises whenever an instance comes, goes or moves.</summary>
        public long Revision;
        private readonly Dictionary<ulong, Instance> _instances = new();
        private readonly Dictionary<string, Dictionary<string, object?>> _defaults;
        private readonly string[] _propertyNames;
        private readonly Poses _poses;
        private readonly Events _events;

        /// <summary>Of the update that is being applied: what it has added, and what is to be told of it.</summary>
        private readonly HashSet<Instance> _added = new();
        private readonly List<Action> _notices = new();

        public Mirror(Reader welcome, Events events)
        {
            (_events, _poses) = (events, new(welcome.Get(WelcomeFields.PositionPrecision)));
            _propertyNames = welcome.All(WelcomeFields.Properties).ToArray();
            _defaults = welcome.All(WelcomeFields.Classes)
                .ToDictionary(it => it.Get(ClassFields.Name), it => it.All(ClassFields.Defaults)
                .ToDictionary(entry => entry.Get(DefaultsEntryFields.Key), entry =>
                    Decoder.Decode(entry.Get(DefaultsEntryFields.Value), Lookup)));
            (World, Players, Resources) = (Add(new(), 1, "World", "world"), Add(new(), 2, "Folder", "players"),
                Add(new(), 3, "Folder", "resources"));
        }

        public Instance? Lookup(ulong id) => _instances.GetValueOrDefault(id);

        /// <summary>What is going is announced first, while it can still be read, and then what has come.</summary>
        public void Apply(Reader update, Func<string, Instance> make)
        {
            var added = update.All(ServerFrameFields.Added).ToList();
            foreach (Reader it in added)
            {
                string className = it.Get(AddedFields.ClassName);
                _added.Add(Add(make(className), it.Get(AddedFields.Id), className, it.Get(AddedFields.Name)));
            }
            foreach (Reader it in added)
            {
                Place(it.Get(AddedFields.Id), it.Get(AddedFields.Parent), it.Get(AddedFields.Order));
            }
            foreach (Reader it in update.All(ServerFrameFields.Moved))
            {
                Place(it.Get(MovedFields.Id), it.Get(MovedFields.Parent), it.Get(MovedFields.Order));
            }
            foreach (Reader column in update.All(ServerFrameFields.Columns)) WriteColumn(column);
            foreach (var run in update.All(ServerFrameFields.Poses))
            {
                _poses.Read(run, (id, property, value) => Write(id, property, value, false));
            }
            var left = update.All(ServerFrameFields.OutOfRange).Select(Lookup).OfType<Instance>().ToList();
            left.ForEach(it => it.OutOfRange = true);
            Remove(update.All(ServerFrameFields.Removed).Select(Lookup).OfType<Instance>().Concat(left));
            _notices.ForEach(tell => tell());
            _notices.Clear();
            _added.Clear();
        }

        /// <summary>Destroys everything, since the player has left the server.</summary>
        public void Clear() => Remove(_instances.Values);

        private Instance Add(Instance instance, ulong id, string className, string name)
        {
            (instance.Id, instance.ClassName, instance.Events) = (id, className, _events);
            foreach (var (property, value) in _defaults.GetValueOrDefault(className) ?? new())
            {
                instance.Properties[property] = value;
            }
            instance.Properties["name"] = name;
            return _instances[id] = instance;
        }

        private void Place(ulong id, ulong parent, ulong order)
        {
            var (child, to) = (_instances[id], _instances[parent]);
            Instance? from = child.Parent;
            child.Place(to, order == 0 ? id : order);
            Revision++;
            if (from == to || (_added.Contains(child) && _added.Contains(to))) return;
            _notices.Add(() => from?.TellChild(child, false));
            _notices.Add(() => to.TellChild(child, true));
        }

        private void WriteColumn(Reader column)
        {
            var (ids, xyz, xyzw) =
                (column.All(ColumnFields.Instances), column.All(ColumnFields.Vec3s), column.All(ColumnFields.Quats));
            var values = column.All(ColumnFields.Numbers).Cast<object?>()
                .Concat(column.All(ColumnFields.Values).Select(it => Decoder.Decode(it, Lookup))).ToList();
            for (int at = 0; at < xyz.Count; at += 3) values.Add(new Vector3(xyz[at], xyz[at + 1], xyz[at + 2]));
            for (int at = 0; at < xyzw.Count; at += 4)
            {
                values.Add(new Quaternion(xyzw[at], xyzw[at + 1], xyzw[at + 2], xyzw[at + 3]));
            }
            if (values.Count != ids.Count)
            {
                throw new InvalidDataException("a column has more or fewer values than instances");
            }
            string name = column.Get(ColumnFields.Property) is > 0 and var number ? _propertyNames[number - 1]
                : column.Get(ColumnFields.Name);
            bool isAttribute = column.Get(ColumnFields.Attribute) != 0;
            for (int index = 0; index < ids.Count; index++)
            {
                Write(ids[index], name, values[index], isAttribute);
                if (!isAttribute) _poses.Note(ids[index], name, values[index]);
            }
        }

        private void Write(ulong id, string name, object? value, bool isAttribute)
        {
            if (Lookup(id) is not Instance instance) return;
            if (isAttribute && value == null) instance.OwnAttributes.Remove(name);
            else (isAttribute ? instance.OwnAttributes : instance.Properties)[name] = value;
            if (!_added.Contains(instance)) _notices.Add(() => instance.TellChanged(name, isAttribute));
        }

        private void Remove(IEnumerable<Instance> instances)
        {
            var doomed = instances.Select(it => (Instance: it, it.Parent)).ToList();
            doomed.ForEach(it => it.Instance.TellEnd());
            foreach (var (instance, _) in doomed)
            {
                instance.Place(null, 0);
                instance.Destroyed = true;
                _instances.Remove(instance.Id);
                _poses.Forget(instance.Id);
                Revision++;
            }
            foreach (var (instance, parent) in doomed)
            {
                instance.TellEnd();
                if (parent?.Destroyed == false) parent.TellChild(instance, false);
            }
        }
    }
}
