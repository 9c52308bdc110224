CREATE TABLE cards AS SELECT '4111' AS card, to_base64(aes_encrypt('4111', 'key')) AS sealed;
