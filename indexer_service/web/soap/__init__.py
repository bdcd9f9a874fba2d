"""The SOAP 1.1 interface: three operations, one fault and their WSDL."""
