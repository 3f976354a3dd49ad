import pytest

from engram.gates.patterns import Finding
from engram.gates.secrets import find_emails, find_home_paths, find_secrets, redact

RANDOM = "".join(f"{letter}{letter.upper()}{n}" for n, letter in enumerate("qwrtzpkdmv")) * 2
WORD = "tulip" + "42"
PREFIXES = [
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-1",
    "sk_live_",
    "sk-proj-",
    "sk-ant-",
    "AIza",
    "npm_",
    "pypi-AgE",
    "hf_",
]
SECRETS = [
    *(("use {} here", prefix + RANDOM[:36]) for prefix in PREFIXES),
    *(
        ("{}", token)
        for token in (
            "AKIA" + RANDOM[:16].upper(),
            "SK" + "0a" * 16,
            f"SG.{RANDOM[:22]}.{RANDOM}",
            f"eyJ{RANDOM}.{RANDOM}.a",
        )
    ),
    *(
        (form, RANDOM[:40])
        for form in (
            "aws secret {}",
            "AccountKey={};",
            "https://hooks.slack.com/services/{}",
            "Authorization: Bearer {}",
            '"apiKey": "{}"',
            "x --token {}",
            "the API key is {}.",
        )
    ),
    *(
        (form, WORD)
        for form in (
            "postgres://app:{}@db/x",
            "DB_PASSWORD={}",
            "the password for staging is {}.",
            "mysql -u a -p{}",
            "curl -u a:{} x",
            "x --password {} y",
            "password: {} # pragma: allowlist secret",
            "密码是{}",
        )
    ),
    ("the password is {}", "marmalade"),
    ("password={}", "super" + "secret"),
    ("password: {}", "blue-horse-staple"),
    ('password = "{}"', "blue horse staple"),
]


@pytest.mark.parametrize(("form", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_redacted(form, secret):
    text, [finding] = redact("first\n" + form.format(secret))
    assert text == "first\n" + form.format(f"[REDACTED:{finding.rule}]")
    assert (finding.line, find_secrets(text)) == (2, [])


@pytest.mark.parametrize("is_closed", [True, False])
def test_a_private_key_goes_whole(is_closed):
    edge = "-----{} RSA PRIVATE " + "KEY-----"
    key = f"{edge.format('BEGIN')}\n{RANDOM}\n{RANDOM}" + f"\n{edge.format('END')}" * is_closed
    assert redact(f"a\n{key}\nb") == ("a\n[REDACTED:private-key]\nb", [Finding("private-key", 2)])


@pytest.mark.parametrize(
    "text",
    [
        "API_KEY=<your key>",
        "TOKEN=${CI_TOKEN}",
        'password = os.environ["PW"]',
        "key: deploy-target",
        "max_tokens: 4096",
        "The password is stored in the vault.",
        "The password is required.",
        "password: string",
        "postgres://user:password@db",
        "id: rotate-the-token-3fa9c1",
        "secret commit " + "3fa9c1d0" * 5,
        "key: " + "3fa9c1d0" * 8,
        "token: tr_" + "5d41402a" * 4,
        f"key: ssh-ed25519 AAAAC3Nza{RANDOM}",
        "Send the password to nobody.",
        "Tests pass: always",
        "http://localhost:8080/a@b",
        "Passwords are hashed with argon2id.",
        "Pass --password to the client",
        "Set the password to expire.",
        "Use a password manager.",
    ],
)
def test_ordinary_text_passes(text):
    assert find_secrets(text) == []


def test_personal_data():
    text = "git@example.com:a/b logo@2x.png /home/user/x\nsee a@example.com. /Users/example1/x\nC:\\Users\\example2"
    assert find_emails(text) == [(2, "a@example.com")]
    assert find_home_paths(text) == [Finding("home-path", 2), Finding("home-path", 3)]


HEX = "7c1f" + "09ab3e5d" * 3 + "42fe"


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("env:\n  - name: DB_PASSWORD\n    value: {}\n  - name: PORT", WORD),
        ('- name: SMTP_PASSWORD\r\n  value: "{}"\r\n', "marmalade"),
        ('{{"name": "API_TOKEN", "value": "{}"}}', HEX),
        ("db:\n  password: >-\n    {}\n  host: db", WORD),
        ("db:\n  password: |\n    {}\n  host: db", "blue horse\n    staple"),
        ("client_secret: >-\n  {}\nport: 1", HEX),
        ("password:\n  {}\n", WORD),
        ('{{"password":\n    "{}"}}', WORD),
        ('{{"api_key":\n"{}"}}', HEX),
        ('"{{\\"password\\": \\"{}\\"}}"', WORD),
        ("Use the API key {} for the sandbox", HEX),
        ("Send the token `{}` with it", HEX),
        ("TWILIO_AUTH={}", HEX),
        ("the password {} opens it", WORD),
    ],
)
def test_a_secret_apart_from_its_name_is_redacted(form, secret):
    text, [finding] = redact(form.format(secret))
    assert text == form.format(f"[REDACTED:{finding.rule}]")
    assert find_secrets(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "Use the **password manager** for shared logins.",
        "**Password rotation**: every quarter.",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: db",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}",
        "password:\n  type: string",
        "password:\n  minLength:\n    8",
        "The API key rotation runs monthly, and the token endpoint is /oauth2/token.",
        "USE_AUTH=true",
    ],
)
def test_talk_about_secrets_is_left_alone(text):
    assert find_secrets(text) == []


@pytest.mark.parametrize(
    "form", ["export MAILER_KEY={}", "<password>{}</password>", "<apiKey>{}</apiKey>", "| `DB_PASSWORD` | {} |"]
)
def test_a_secret_is_found_in_a_variable_an_element_and_a_table(form):
    value = "7c41e09b" * 4
    assert value not in redact(form.format(value))[0]


@pytest.mark.parametrize(
    "text", ["SORT_KEY=created_at", "<password>${env.PASSWORD}</password>", "| password | string |", "| token | 3600 |"]
)
def test_what_only_names_or_describes_a_secret_there_is_kept(text):
    assert redact(text)[0] == text
