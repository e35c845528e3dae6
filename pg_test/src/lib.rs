//! Throwaway servers for tests that drive the extension as a client.
