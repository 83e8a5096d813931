// Package secret knows where an address can hold a password or a token.
//
// Messages name hosts, ports, paths, users and options, and so do those of drivers and servers. A stray
// character is enough to put a password into any of those. So instead of mending every message,
// an address is refused, without being quoted, unless it is plain which of its parts are secret.
package secret

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	errLogin     = errors.New("it is unclear where the login ends and the host begins; write it as scheme://user:password@host:port/path, with any of : / ? # [ ] @ % in the password percent-encoded, or give the password in a key of its own")
	errOptions   = errors.New(`options must follow a "?", as name=value&name=value; percent-encode any of & ; ? # @ = and spaces in a value, or give a password in a key of its own`)
	errInPath    = errors.New("a path must hold no user, password or token; credentials for a bucket come from the environment")
	errKeyInPath = errors.New("this key takes the name of a file, not its content")
	errHostPort  = errors.New("write one host:port per entry, such as kafka1:9092, with no scheme or login")
)

const secretWord = `(?:pass(?:word|wd)?|pwd?|secret|token|key|sig(?:nature)?|credentials?)`

var (
	// start matches what stands before the login, with "jdbc:" and the like.
	start = regexp.MustCompile(`^(?:[A-Za-z][\w+.-]*:)+//`)
	// mistypedStart also matches one that has lost a slash or its colon, but no drive letter.
	mistypedStart = regexp.MustCompile(`^(?:[A-Za-z][\w+.-]+:)+/|^[A-Za-z][\w+.-]+//`)
	hostPort      = regexp.MustCompile(`^(?:\[[\w:.%-]+\]|[\pL\pN_.%~-]*)(?::\d*)?$`)
	optionName    = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	// secretOption matches a secret that is given by name. Behind a slash the name must be a plain one, as key=1 is also a folder's.
	secretOption = regexp.MustCompile(`(?i)[^\w./=-][\w.-]*` + secretWord + `\s*=|password\s*[=:]`)
	// neverShown has the options whose values no driver repeats, so that they may hold anything.
	neverShown = regexp.MustCompile(`(?i)(?:password|secret|token|authMechanismProperties)$`)
	// mayHoldAt has the other options whose values are often e-mail addresses.
	mayHoldAt = regexp.MustCompile(`(?i)^(?:user(?:name)?|app(?:lication)?_?name|options)$`)
)

// address is a URL as it is written. Nothing in it is decoded.
type address struct{ start, login, hosts, path, query string }

// split ends the login at its last @, since no host has one.
func split(text string) (a address) {
	a.start = start.FindString(text)
	a.path, a.query, _ = strings.Cut(text[len(a.start):], "?")
	if a.start == "" {
		return a
	}
	end := strings.IndexByte(a.path+"/", '/')
	at := strings.LastIndexByte(a.path[:end], '@') + 1
	a.login, a.hosts, a.path = a.path[:at], a.path[at:end], a.path[end:]
	return a
}

// CleanURL returns the address of a server in a form that every parser splits alike, or says what is unclear.
// Text that is no URL at all is left to whoever knows what it should be.
func CleanURL(text string) (string, error) {
	a := split(text)
	switch {
	case a.start == "" && !strings.HasPrefix(text, "jdbc:"):
		return text, nil
	case strings.Contains(a.path, "@"), strings.Contains(a.login, "#"):
		return "", errLogin
	case strings.ContainsAny(decoded(a.hosts+a.path), "=;"), secretOption.MatchString(decoded(a.path)):
		return "", errOptions
	case slices.ContainsFunc(strings.Split(a.hosts, ","), func(host string) bool { return !hostPort.MatchString(host) }):
		return "", errLogin
	}
	// A user may be a certificate's subject, which has an = but names no secret.
	if user, _, _ := strings.Cut(a.login, ":"); secretOption.MatchString(decoded(user)) {
		return "", errLogin
	}
	if err := checkOptions(a.query); err != nil {
		return "", err
	}
	login := strings.Replace(a.login, "@", "%40", max(0, strings.Count(a.login, "@")-1))
	rest := text[len(a.start)+len(a.login):]
	if place, query, has := strings.Cut(rest, "?"); has {
		rest = place + "?" + strings.ReplaceAll(query, "@", "%40")
	}
	return a.start + login + rest, nil
}

func checkOptions(query string) error {
	for option := range strings.SplitSeq(query, "&") {
		name, setting, assigned := strings.Cut(option, "=")
		switch {
		case option == "":
		case strings.Contains(name, "@"):
			return errLogin
		case !optionName.MatchString(name), !assigned && name != "ssl": // JDBC takes that one alone.
			return errOptions
		case neverShown.MatchString(name):
		case secretOption.MatchString(decoded(setting)):
			return errOptions
		case strings.Contains(setting, "@") && !mayHoldAt.MatchString(name):
			return errLogin
		}
	}
	return nil
}

// decoded leaves text with a broken escape as it is.
func decoded(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

// CheckPath refuses a file or a folder that is written as a URL with a secret, or is a key itself. A path is shown whole.
func CheckPath(text string) error {
	if strings.Contains(text, "-----BEGIN ") {
		return errKeyInPath
	}
	prefix := mistypedStart.FindString(text)
	if prefix == "" || strings.HasPrefix(text, "file:///") {
		return nil
	}
	rest := strings.TrimLeft(text[len(prefix):], "/")
	first, _, _ := strings.Cut(rest, "/")
	_, query, _ := strings.Cut(rest, "?")
	hasLogin := strings.Contains(first, "@") || strings.Contains(first, ":") && strings.Contains(rest, "@") || strings.Contains(query, "@")
	if hasLogin || secretOption.MatchString(decoded(rest)) {
		return errInPath
	}
	return nil
}

// CheckHostPort refuses anything but a host and a port.
func CheckHostPort(text string) error {
	if port := text[strings.LastIndexByte(text, ':')+1:]; port == text || strings.HasSuffix(text, "]") || !hostPort.MatchString(text) {
		return errHostPort
	}
	return nil
}

// MayHold reports whether any part of an address could be secret, however it is read.
func MayHold(text string) bool {
	_, err := CleanURL(text)
	return err != nil || strings.Contains(text, "@") || secretOption.MatchString(decoded(text))
}

// WithoutURL returns the cause of a failed request, whose own text quotes the address with its user and its options.
func WithoutURL(err error) error {
	if failed, is := errors.AsType[*url.Error](err); is {
		return failed.Err
	}
	return err
}
