#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text.RegularExpressions;

namespace Outrigger
{
    /// <summary>The little JSON that a gateway speaks, which .NET Standard has no library for.</summary>
    internal static class Json
    {
        private static readonly Regex Tokens = new(@"""(?>[^""\\]+|\\.)*""|[^\s\[\]{},:""]+|\S");

        /// <summary>Gives null for anything but an object.</summary>
        public static Dictionary<string, object?>? ReadObject(string text)
        {
            var tokens = new Queue<string>(Tokens.Matches(text).Select(it => it.Value));
            try
            {
                return Read(tokens, 0) as Dictionary<string, object?>;
            }
            catch (Exception error) when (error is InvalidOperationException or FormatException or ArgumentException)
            {
                return null;
            }
        }

        public static string Write(object? value) => value switch
        {
            null => "null",
            bool it => it ? "true" : "false",
            string it => $"\"{Regex.Replace(it, @"[""\\\x00-\x1f]", found => $"\\u{(int)found.Value[0]:x4}")}\"",
            double or float or int or uint or long or ulong => Convert.ToString(value, CultureInfo.InvariantCulture),
            IList it => $"[{string.Join(",", it.Cast<object?>().Select(Write))}]",
            IDictionary it =>
                $"{{{string.Join(",", it.Keys.Cast<object>().Select(key => $"{Write($"{key}")}:{Write(it[key])}"))}}}",
            _ => throw new ArgumentException($"{value} is of a type that cannot be written as JSON"),
        };

        private static object? Read(Queue<string> tokens, int depth)
        {
            string token = depth < 128 ? tokens.Dequeue() : throw new FormatException();
            if (token is not ("[" or "{"))
            {
                return token switch
                {
                    "null" => null,
                    "true" or "false" => token == "true",
                    _ when token[0] == '"' => Regex.Unescape(token[1..^1]),
                    _ => double.Parse(token, CultureInfo.InvariantCulture),
                };
            }
            var items = new List<object?>();
            while (tokens.Peek() is not ("]" or "}"))
            {
                if (tokens.Peek() is "," or ":") tokens.Dequeue();
                items.Add(Read(tokens, depth + 1));
            }
            tokens.Dequeue();
            if (token == "[") return items.ToArray();
            return Enumerable.Range(0, items.Count / 2).ToDictionary(it => $"{items[2 * it]}", it => items[2 * it + 1]);
        }
    }
}
