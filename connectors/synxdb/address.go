package synxdb

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const connectTimeout = 15 * time.Second

// No message about the URL quotes it: a stray character can put the password into any of its parts.
var errAddress = errors.New("write it as postgres://user:password@host:5432/database or jdbc:postgresql://host:5432/database, with valid options and with special characters percent-encoded")

// connection returns the settings of a new connection.
func (c *config) connection() (*pgconn.Config, error) {
	address := string(c.URL)
	if rest, isJDBC := strings.CutPrefix(address, "jdbc:postgresql:"); isJDBC {
		var err error
		if address, err = fromJDBC(rest); err != nil {
			return nil, err
		}
	}
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return nil, errAddress
	}
	settings, err := pgconn.ParseConfig(address)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, unreadable
	} else if err != nil {
		return nil, errAddress
	}
	settings.User, settings.Password = cmp.Or(c.Username, settings.User), cmp.Or(string(c.Password), settings.Password)
	settings.Database, settings.ConnectTimeout = cmp.Or(c.Database, settings.Database), cmp.Or(settings.ConnectTimeout, connectTimeout)
	settings.RuntimeParams["application_name"] = cmp.Or(settings.RuntimeParams["application_name"], "streamctl")
	settings.RuntimeParams["client_encoding"] = "UTF8"
	return settings, nil
}

// demandsTLS reports whether sslmode is require or stricter. With prefer and allow, one of the attempts goes without.
func demandsTLS(settings *pgconn.Config) bool {
	return settings.TLSConfig != nil && !slices.ContainsFunc(settings.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil })
}

// jdbcOptions gives libpq's name for each option of the JDBC driver that matters here.
var jdbcOptions = map[string]string{
	"user": "user", "password": "password", "options": "options",
	"sslmode": "sslmode", "sslcert": "sslcert", "sslkey": "sslkey", "sslrootcert": "sslrootcert", "sslpassword": "sslpassword",
	"currentSchema": "search_path", "ApplicationName": "application_name", "connectTimeout": "connect_timeout",
}

// fromJDBC translates what follows "jdbc:postgresql:". Options that only tune the Java driver are left out.
func fromJDBC(rest string) (string, error) {
	place, query, _ := strings.Cut(rest, "?")
	if !strings.HasPrefix(place, "//") {
		place = "//localhost/" + strings.TrimPrefix(place, "/")
	}
	given, err := url.ParseQuery(query)
	if err != nil {
		return "", errAddress
	}
	options := url.Values{}
	for name := range given {
		switch ours, known := jdbcOptions[name]; {
		case known:
			options.Set(ours, given.Get(name))
		case name == "ssl":
			if !given.Has("sslmode") && !strings.EqualFold(given.Get(name), "false") {
				options.Set("sslmode", "verify-full")
			}
		case name == "targetServerType":
			options.Set("target_session_attrs", "read-write")
		case name == "sslfactory", name == "sslhostnameverifier", name == "gssEncMode":
			return "", fmt.Errorf("the JDBC option %s is not supported; secure the connection with sslmode and sslrootcert", name)
		}
	}
	return "postgres:" + place + "?" + strings.ReplaceAll(options.Encode(), "+", "%20"), nil
}
