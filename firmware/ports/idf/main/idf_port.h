/* The parts of the ESP-IDF port. */
#ifndef IDF_PORT_H
#define IDF_PORT_H

#include "port.h"

void idf_open_serial(void);
void idf_start_second_core(port_t *port);
void idf_map_model(port_t *port);
void idf_claim_memory(port_t *port);

#endif
