//go:build unix

// Package servers installs and starts real servers for the end-to-end tests and the demo.
//
// A server is installed on first use into a cache folder, which the variable
// STREAMCTL_SERVERS can name. It listens on loopback only and keeps its data in a fresh
// folder that Stop deletes. The context given to a Start function bounds the start alone:
// the server then runs until Stop or, on Linux, until this process dies.
package servers
