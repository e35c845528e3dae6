//! The client, the local database and the remote database may each have their own encoding.

use pg_test::{Cluster, Database};

use crate::support::*;

fn twin(local: &str, remote: &str) -> Twin {
    Twin::between(
        Database::create_with(&Cluster::shared_local(), &format!("ENCODING '{local}'")),
        Database::create_with(&Cluster::shared_remote(), &format!("ENCODING '{remote}'")),
        "",
        "",
        "CREATE TABLE cafés (crème text, many varchar[], document jsonb, short char(2));
         INSERT INTO cafés
         VALUES ('brûlée', '{é}', '{\"ü\": \"ß\"}', 'éé'), ('ÿ', NULL, NULL, 'é')",
    )
}

#[test]
fn names_and_values_convert() {
    each([("LATIN1", "UTF8"), ("UTF8", "LATIN1"), ("LATIN1", "LATIN1")], |(local, remote)| {
        let twin = twin(local, remote);
        twin.agrees("SELECT * FROM cafés WHERE crème = 'brûlée'");
        twin.agrees("SELECT sum(octet_length(crème)), max(length(crème)) FROM cafés");
        twin.agrees("INSERT INTO cafés VALUES ('né', '{à}', '\"ç\"', 'ñ') RETURNING *");
        twin.agrees("INSERT INTO cafés SELECT opaque(crème) || 'ø', many, document FROM cafés");
        twin.writes_alike("cafés", "UPDATE cafés SET crème = opaque(crème) || 'å'");
        assert_eq!(twin.remote.int("SELECT count(*) FROM cafés WHERE crème = 'néøå'"), 1);
        twin.local.error("SELECT crème::int FROM cafés WHERE crème = 'néå'").mentions("néå");
    });
}

#[test]
fn the_client_encoding_does_not_matter() {
    let twin = twin("UTF8", "UTF8");
    twin.both("CREATE VIEW plain_names (word, many, document, short) AS TABLE cafés");
    twin.both("SET client_encoding = 'LATIN1'");
    twin.agrees("INSERT INTO plain_names VALUES (chr(8364), ARRAY[chr(955)], to_jsonb(chr(233)))");
    twin.agrees("SELECT md5(opaque(p)::text) FROM plain_names p");
    assert_eq!(
        twin.remote.value("SELECT many, document FROM cafés WHERE crème = '€'"),
        "{λ}|\"é\""
    );
}

#[test]
fn a_character_that_the_other_side_lacks_is_an_error() {
    twin("UTF8", "LATIN1").local.fails_with("22P05", "INSERT INTO cafés VALUES ('€')");
    let twin = twin("LATIN1", "UTF8");
    twin.remote.run("INSERT INTO cafés VALUES ('€')");
    twin.local.fails_with("22P05", "TABLE cafés");
}

#[test]
fn byte_order_is_that_of_the_local_encoding() {
    // In Windows-1252 the euro sign sorts before the accented letters, and in UTF-8 after them.
    let twin = twin("UTF8", "WIN1252");
    twin.both("INSERT INTO cafés VALUES ('€')");
    twin.agrees("SELECT crème FROM cafés ORDER BY crème DESC LIMIT 1");
    twin.agrees("SELECT crème FROM cafés WHERE crème > 'é'");
}
