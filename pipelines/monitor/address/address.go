// Package address reads the address of a job's HTTP server.
//
// This package is not a stable API.
package address

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// Address is a host and a port, or empty for none. It serves as a config value and as a flag.
type Address string

// Set reads "port", ":port", "host:port", or the URL that a job logs. With no host it is loopback, never every interface.
func (a *Address) Set(text string) error {
	if text == "" {
		*a = ""
		return nil
	}
	if rest, isURL := strings.CutPrefix(text, "http://"); isURL && strings.Contains(rest, ":") {
		text = strings.TrimSuffix(rest, "/")
	}
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, splitErr := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil || strings.ContainsAny(host, "/@ ") {
		return errors.New("write a port such as 9464, which is on loopback, or host:port, such as 0.0.0.0:9464 for every interface")
	}
	*a = Address(net.JoinHostPort(cmp.Or(host, loopback), port))
	return nil
}

// UnmarshalText is Set.
func (a *Address) UnmarshalText(text []byte) error { return a.Set(string(text)) }

func (a Address) String() string { return string(a) }

// Type names a flag's value in help.
func (Address) Type() string { return "ADDR" }

// URL returns where a client finds the server. One on every interface is reached on loopback.
func (a Address) URL() string {
	if at, err := netip.ParseAddrPort(string(a)); err == nil && at.Addr().IsUnspecified() {
		return "http://" + net.JoinHostPort(loopback, strconv.Itoa(int(at.Port())))
	}
	return "http://" + string(a)
}
