//! What a node does to its database for the admin port: backends' mail, look-ups and revoked keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use outrigger_store_core::{Failure, Key, MAILBOX_SIZE};
use sha2::{Digest, Sha256};

use crate::queries::commits::LETTERS_WAITING;
use crate::queries::entries;
use crate::queries::leases::NOW;
use crate::script::{Literal, Script};
use crate::{Database, StoreError};

const STORES_LOOKED_IN: usize = 100;
/// How many expired receipts each letter takes away.
const SWEPT_RECEIPTS: usize = 10;

impl Database {
    /// Sends nothing if a letter with this id has been sent to `to`. The id is remembered for `keep`.
    pub async fn send_letter(
        &self,
        to: &Key,
        json: &[u8],
        id: &str,
        keep: Duration,
    ) -> Result<(), StoreError> {
        let receipt = Sha256::digest(format!("{:?}", [&*to.store, &*to.key, id]));
        let receipt = Literal::Bytes(Some(&receipt));
        // With a sender of its own, a letter that cannot be handled holds up no other. No lease's fence is negative.
        let sender = rand::random_range(-i64::MAX..0);
        let mut script = Script::writing(self.dialect());
        script.add(&format!(
            "DELETE FROM outrigger_receipts WHERE id IN (
                SELECT id FROM outrigger_receipts r WHERE expires < {NOW} LIMIT {SWEPT_RECEIPTS} {})",
            script.skipping_locked("r")
        ));
        // A repeat that comes meanwhile waits here, for the first to end.
        script.add_with(
            "boxes (id, store, key)",
            [[receipt, Literal::Key(to)]],
            &format!(
                "INSERT INTO outrigger_receipts (id, expires, is_new) SELECT id, {NOW} + {}, 1 FROM boxes
                WHERE {LETTERS_WAITING} < {MAILBOX_SIZE} ON CONFLICT DO NOTHING",
                keep.as_millis()
            ),
        );
        script.add_with(
            "given (id, store, key, message)",
            [[receipt, Literal::Key(to), Literal::Bytes(Some(json))]],
            &format!(
                "INSERT INTO outrigger_mail (store, key, sender, message)
                SELECT store, key, {sender}, message FROM given JOIN outrigger_receipts USING (id) WHERE is_new = 1"
            ),
        );
        script.add_with(
            "given (id)",
            [[receipt]],
            "UPDATE outrigger_receipts SET is_new = 0 WHERE id IN (SELECT id FROM given) RETURNING 'sent'",
        );
        script.add("COMMIT");
        match self.query(&script, Duration::ZERO).await?.labelled("sent").next() {
            Some(_) => Ok(()),
            None => Err(Failure::Full(to.clone()).into()),
        }
    }

    /// The values under `from.key` in the stores from `from.store` on, and the next store if any is left.
    pub async fn look_up(
        &self,
        from: &Key,
    ) -> Result<(BTreeMap<Key, Bytes>, Option<String>), StoreError> {
        let first = |than: &str| {
            format!(
                "(SELECT store FROM outrigger_entries WHERE store {than} ORDER BY store LIMIT 1)"
            )
        };
        // It steps through the index from one store to the next, and so reads few rows.
        let mut script = Script::reading(self.dialect());
        script.add_with(
            "RECURSIVE given (start)",
            [[Literal::text(&from.store)]],
            &format!(
                ", found (name, n) AS (
                    SELECT {}, 0 FROM given
                    UNION ALL SELECT {}, n + 1 FROM found WHERE name IS NOT NULL AND n < {STORES_LOOKED_IN}
                ) SELECT 'store', name FROM found WHERE name IS NOT NULL ORDER BY n",
                first(">= start"),
                first("> name")
            ),
        );
        let rows = self.query(&script, Duration::ZERO).await?;
        let mut stores = Vec::from_iter(rows.labelled("store").filter_map(|row| row.text(1)));
        let next = (stores.len() > STORES_LOOKED_IN).then(|| stores.pop()).flatten();
        let keys = BTreeSet::from_iter(
            stores.into_iter().map(|store| Key { store, key: from.key.clone() }),
        );
        if keys.is_empty() {
            return Ok(Default::default());
        }
        let rows = self.query(&entries::read(self.dialect(), &keys), Duration::ZERO).await?;
        Ok((entries::values(&rows, &keys), next))
    }

    /// Gives a fleet's revocations, after adding `until_ms` to them. It makes no file just to find that there are none.
    pub async fn revoked_keys(
        &self,
        fleet: &str,
        until_ms: &BTreeMap<String, u64>,
    ) -> Result<BTreeMap<String, u64>, StoreError> {
        if until_ms.is_empty() && self.is_unmade() {
            return Ok(BTreeMap::new());
        }
        let begin = if until_ms.is_empty() { Script::reading } else { Script::writing };
        let (fleet, mut script) = (Literal::text(fleet), begin(self.dialect()));
        script.add_with(
            "given (fleet, name, until_ms)",
            until_ms.iter().map(|(name, ms)| [fleet, Literal::text(name), Literal::Number(*ms as i64)]),
            "INSERT INTO outrigger_revocations AS r (fleet, name, until_ms) SELECT * FROM given WHERE TRUE
            ON CONFLICT (fleet, name) DO UPDATE SET until_ms = excluded.until_ms WHERE r.until_ms < excluded.until_ms",
        );
        if !until_ms.is_empty() {
            script.add("COMMIT");
        }
        script.add_with(
            "given (fleet)",
            [[fleet]],
            "SELECT 'revoked', name, until_ms FROM outrigger_revocations JOIN given USING (fleet)",
        );
        let rows = self.query(&script, Duration::ZERO).await?;
        let all =
            rows.labelled("revoked").filter_map(|it| Some((it.text(1)?, it.number(2)? as u64)));
        Ok(all.collect())
    }
}
