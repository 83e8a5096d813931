package secret

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestOrdinaryAddressesPassAsTheyAre(t *testing.T) {
	for _, text := range []string{
		"", "host=a password=b", "http://127.0.0.1:9200", "https://user:p%40ss@[::1]:9200/base/path/",
		"postgres://u:a;b=c@one:5432,two:5433/db?sslmode=verify-full&sslkey=/etc/key=1/k.pem&options=-c%20password_encryption%3Dmd5",
		"postgres:///db?host=/var/run/postgresql", "postgres://%2Fvar%2Frun/db?password=a;b?c=d",
		"jdbc:postgresql:db?ssl&user=u", "mongodb+srv://CN%3Dme%2COU%3Dx@cluster.example/?authMechanism=MONGODB-X509&authSource=$external",
		"mongodb://a,b/?replicaSet=rs;tls=true&readPreferenceTags=&authMechanismProperties=AWS_SESSION_TOKEN:a/b=",
	} {
		if clean, err := CleanURL(text); clean != text || err != nil {
			t.Errorf("%s became %q, %v", text, clean, err)
		}
	}
	for _, text := range []string{
		"a@b/c:d", `C:/users/a@b`, "file:///a@b", "s3://bucket/a@b/key=1/{{table}}?kmskeyid=k&endpoint=http://host:9000", "logs/*.csv",
	} {
		if err := CheckPath(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{"kafka_1:9092", "[::1]:9092"} {
		if err := CheckHostPort(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestABareAtSignIsPartOfThePassword(t *testing.T) {
	const want = "postgres://me%40corp:p%40ss@host/db?user=me%40corp"
	if clean, err := CleanURL("postgres://me@corp:p@ss@host/db?user=me@corp"); clean != want || err != nil {
		t.Errorf("got %q, %v", clean, err)
	}
}

func TestSecretsInOtherPlacesAreRefused(t *testing.T) {
	for _, text := range []string{"s3://id:a/b@bucket", "s3:/id:ab@bucket", "s3//id:ab@bucket", "https://host/f.csv?sig=a", "s3://b/f;secret_key=a", "-----BEGIN PRIVATE KEY-----"} {
		if CheckPath(text) == nil {
			t.Errorf("the path %s passes", text)
		}
	}
	for _, text := range []string{"host", "[::1]", "host:9092;password=a", "user:a@host:9092", "user:a", "SSL://host:9092"} {
		if CheckHostPort(text) == nil {
			t.Errorf("the broker %s passes", text)
		}
	}
}

var namesOption = regexp.MustCompile(`(?is)\?.*(user|name|options|password|secret|token|properties)=`)

// Whatever a password holds, it must end up where no parser takes it for something that messages show.
func FuzzCleanURL(f *testing.F) {
	for _, sign := range []string{"@", "/", "?", "#", ":", ";", "&", "=", " ", ",", "%", "[", "\\", "@a/", "?a=", "@a?b=", "://", "%40"} {
		f.Add("1", sign)
	}
	const mark = "Xq7Z9"
	f.Fuzz(func(t *testing.T, head, middle string) {
		password := head + middle + mark
		texts := []string{"postgres://u:" + password + "@host:5432/db", "postgres://u:" + mark + password + "@host"}
		if namesOption.MatchString(password) {
			texts = nil // It spells an address with options of its own, and nothing can tell.
		}
		if !strings.ContainsAny(password, "&@") {
			for _, join := range []string{";", "&", " ", "#", "?", "?user=u;", "?user=u?", "?user=u,", "?user=u&"} {
				texts = append(texts, "postgres://host:5432/db"+join+"password="+password)
			}
		}
		for _, text := range texts {
			if !MayHold(text) {
				t.Fatalf("%q is said to hold no secret", text)
			}
			if shown := shownOf(text); strings.Contains(shown, mark) {
				t.Fatalf("%q shows %s", text, shown)
			}
		}
	})
}

// shownOf returns the parts of an address that a message may repeat, as two parsers find them.
func shownOf(text string) (shown string) {
	clean, err := CleanURL(text)
	if err != nil {
		return err.Error()
	}
	if u, err := url.Parse(clean); err == nil {
		shown = u.User.Username() + u.Host + u.Path
	}
	if c, err := pgconn.ParseConfig(clean); err == nil {
		shown += fmt.Sprint(c.User, c.Host, c.Database, c.RuntimeParams)
		for _, fallback := range c.Fallbacks {
			shown += fallback.Host
		}
	}
	return shown
}
