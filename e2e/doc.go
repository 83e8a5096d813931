// Package e2e tests the streamctl binary against real servers, which it starts
// on loopback. The tests need the build tag e2e.
//
// This package is not a stable API.
package e2e
