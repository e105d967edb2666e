//! A value as it stood at one instant, in a form that is quick to make and to compare.
//!
//! Every save takes a snapshot of every open session on its server's thread, so a snapshot is little
//! more than a copy of the bytes. Sorting, escaping and formatting are left to [`Snapshot::to_json`],
//! which another thread can run. A snapshot never leaves the process.

use bytes::Bytes;

use crate::Math;

const NIL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const NUMBER: u8 = 3;
const TEXT: u8 = 4;
const BUFFER: u8 = 5;
const TABLE: u8 = 6;
const EMPTY_OBJECT: u8 = 7;
const PARTS: u8 = 8;
const PART: u8 = 9;
/// Each math type has a tag, counting from here.
const MATH: u8 = 10;

/// A table's tag and its length.
const TABLE_HEADER_BYTES: usize = 9;
const MAX_SPARE_BYTES: usize = 4096;

/// Equal snapshots are of equal values. Equal tables may list their entries in different orders.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Snapshot(Bytes);

/// Makes a [`Snapshot`]. A table is [`open`](Self::open), a key and a value for each entry, and
/// [`close`](Self::close).
#[derive(Default)]
pub struct Recorder {
    /// Longer than what is recorded, so that a write is a store and no call.
    room: Vec<u8>,
    length: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    Nil,
    Bool(bool),
    Number(f64),
    Text(&'a [u8]),
    /// Text that is to be written in base 64. No snapshot holds this.
    Bytes(&'a [u8]),
    Buffer(&'a [u8]),
    /// With eight bytes for each component.
    Math(Math, &'a [u8]),
    /// Keys and values in turn.
    Table(Tokens<'a>),
    EmptyObject,
    Parts(Tokens<'a>),
    Part(u32),
}

#[derive(Clone, Copy)]
pub(crate) struct Tokens<'a>(&'a [u8]);

impl Snapshot {
    /// How many bytes it takes in memory.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Its JSON is no longer than this. The most that a byte takes is six, as an escape or as `false,`.
    pub fn most_json_bytes(&self) -> usize {
        6 * self.0.len()
    }

    pub fn is_nil(&self) -> bool {
        matches!(self.root(), Token::Nil)
    }

    pub(crate) fn root(&self) -> Token<'_> {
        Tokens(&self.0).next().unwrap_or(Token::Nil)
    }
}

impl Recorder {
    /// How many bytes have been recorded, which also names the place of what comes next.
    #[inline]
    pub fn position(&self) -> usize {
        self.length
    }

    /// Takes back all that was recorded from `position` on.
    #[inline]
    pub fn rewind(&mut self, position: usize) {
        self.length = self.length.min(position);
    }

    pub fn matches(&self, snapshot: &Snapshot) -> bool {
        self.recorded() == snapshot.0
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot(Bytes::copy_from_slice(self.recorded()))
    }

    pub fn nil(&mut self) {
        self.put(&[NIL]);
    }

    #[inline(always)]
    pub fn bool(&mut self, flag: bool) {
        self.put(&[if flag { TRUE } else { FALSE }]);
    }

    #[inline(always)]
    pub fn number(&mut self, number: f64) {
        self.tagged(NUMBER, number.to_le_bytes());
    }

    /// A Luau string, which need not be UTF-8, and is never over 1 GiB.
    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) {
        let (header, room) = self.take(5 + text.len()).split_at_mut(5);
        header[0] = TEXT;
        header[1..].copy_from_slice(&(text.len() as u32).to_le_bytes());
        // Most strings are short keys. Copying their two ends, which overlap, saves a call to `memcpy`.
        match text.len() {
            4..8 => copy_ends::<4>(text, room),
            2..4 => copy_ends::<2>(text, room),
            8..=16 => copy_ends::<8>(text, room),
            _ => room.copy_from_slice(text),
        }
    }

    pub fn buffer(&mut self, bytes: &[u8]) {
        self.tagged(BUFFER, (bytes.len() as u32).to_le_bytes());
        self.put(bytes);
    }

    /// Components past those that the type has are ignored.
    pub fn math(&mut self, kind: Math, components: &[f64; Math::MAX_COMPONENTS]) {
        self.put(&[MATH + kind as u8]);
        components[..kind.components()].iter().for_each(|it| self.put(&it.to_le_bytes()));
    }

    /// An empty table that is to be `{}` as JSON, and not `[]`.
    pub fn empty_object(&mut self) {
        self.put(&[EMPTY_OBJECT]);
    }

    /// Starts a table, and gives its position.
    #[inline]
    pub fn open(&mut self) -> usize {
        self.header(TABLE)
    }

    /// Starts a value that is given in parts: each part in turn, the value, and [`close`](Self::close).
    pub fn open_parts(&mut self) -> usize {
        self.header(PARTS)
    }

    /// Refers to a part. They count from 1.
    pub fn part(&mut self, number: u32) {
        self.tagged(PART, number.to_le_bytes());
    }

    /// Ends what was opened at `position`, and returns whether it is empty.
    #[inline]
    pub fn close(&mut self, position: usize) -> bool {
        let inside = position + TABLE_HEADER_BYTES;
        let length = (self.length - inside) as u64;
        self.room[position + 1..inside].copy_from_slice(&length.to_le_bytes());
        length == 0
    }

    /// The key that was recorded at `position`, as a step of a path: `.name` or `[3]`.
    pub fn describe_key(&self, position: usize) -> String {
        const LONGEST: usize = 100;
        match Tokens(&self.recorded()[position..]).next() {
            Some(Token::Text(text)) => {
                format!(".{}", String::from_utf8_lossy(&text[..text.len().min(LONGEST)]))
            }
            Some(Token::Number(number)) => format!("[{number}]"),
            Some(Token::Bool(flag)) => format!("[{flag}]"),
            _ => "[a key]".to_owned(),
        }
    }

    fn recorded(&self) -> &[u8] {
        &self.room[..self.length]
    }

    #[inline(always)]
    fn take(&mut self, bytes: usize) -> &mut [u8] {
        let (start, end) = (self.length, self.length + bytes);
        if end > self.room.len() {
            self.grow(end);
        }
        self.length = end;
        &mut self.room[start..end]
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, length: usize) {
        self.room.resize(length + length.clamp(64, MAX_SPARE_BYTES), 0);
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.take(bytes.len()).copy_from_slice(bytes);
    }

    #[inline(always)]
    fn tagged<const N: usize>(&mut self, tag: u8, bytes: [u8; N]) {
        let room = self.take(1 + N);
        room[0] = tag;
        room[1..].copy_from_slice(&bytes);
    }

    #[inline]
    fn header(&mut self, tag: u8) -> usize {
        self.tagged(tag, 0_u64.to_le_bytes());
        self.length - TABLE_HEADER_BYTES
    }
}

/// Copies `text`, which is between `N` and twice `N` bytes long.
#[inline(always)]
fn copy_ends<const N: usize>(text: &[u8], room: &mut [u8]) {
    let last = text.len() - N;
    room[..N].copy_from_slice(&text[..N]);
    room[last..][..N].copy_from_slice(&text[last..]);
}

impl<'a> Tokens<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?);
        self.0.split_off(..length as usize)
    }

    fn nested(&mut self) -> Option<Self> {
        let length = u64::from_le_bytes(self.array()?);
        self.0.split_off(..length as usize).map(Self)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        Some(match *self.0.split_off_first()? {
            NIL => Token::Nil,
            FALSE => Token::Bool(false),
            TRUE => Token::Bool(true),
            NUMBER => Token::Number(f64::from_le_bytes(self.array()?)),
            TEXT => Token::Text(self.bytes()?),
            BUFFER => Token::Buffer(self.bytes()?),
            TABLE => Token::Table(self.nested()?),
            EMPTY_OBJECT => Token::EmptyObject,
            PARTS => Token::Parts(self.nested()?),
            PART => Token::Part(u32::from_le_bytes(self.array()?)),
            tag => {
                let (kind, _, components) = *Math::ALL.get(usize::from(tag - MATH))?;
                Token::Math(kind, self.0.split_off(..8 * components)?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_each_length_comes_back_whole() {
        for text in (0..20).map(|length| &"abcdefghijklmnopqrst"[..length]) {
            let mut recorder = Recorder::default();
            recorder.text(text.as_bytes());
            assert_eq!(recorder.position(), 5 + text.len());
            assert_eq!(recorder.snapshot().to_json(), format!("{text:?}"));
        }
    }
}
